file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp batch/*.cpp)
file(GLOB_RECURSE job_sources CONFIGURE_DEPENDS jobs/*.cpp)
list(REMOVE_ITEM sources ${cli_sources} ${job_sources})
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cl)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  VERBATIM)

# What the library's own front ends and tests need to use its private headers.
add_library(etendue_internal INTERFACE)
target_include_directories(etendue_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(etendue_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

add_library(etendue SHARED ${sources} ${embedded})
etendue_group_by_folder(etendue ${sources})
add_library(etendue::etendue ALIAS etendue)
# A minor release may change the layout of public structs.
set_target_properties(etendue PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# Calls within the library then need no lookup, when it is loaded or later.
target_link_options(etendue PRIVATE LINKER:-Bsymbolic-functions)
target_compile_features(etendue PUBLIC cxx_std_20)
target_include_directories(etendue
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(etendue
  PRIVATE $<BUILD_INTERFACE:etendue_internal> PkgConfig::libhwy ${ETENDUE_LIBRARIES})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  # Only NEON, which every such processor has: the code keeps vectors in arrays, and SVE's cannot
  # form those. The last macro keeps Highway from asking for the AES instructions as well.
  target_compile_definitions(etendue PRIVATE HWY_COMPILE_ONLY_STATIC
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)" TOOLCHAIN_MISS_SYS_AUXV_H)
else()
  # Other targets add only build time.
  target_compile_definitions(etendue PRIVATE
    "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
endif()
if(ETENDUE_SANITIZE)
  # Instrumented code is slow to build, and is run only where it is built: one target will do.
  file(GLOB_RECURSE vector_sources *_simd.cpp core/simd.cpp)
  set_source_files_properties(${vector_sources} PROPERTIES
    COMPILE_OPTIONS -march=native COMPILE_DEFINITIONS HWY_COMPILE_ONLY_STATIC)
endif()
# A file with options of its own is left out of its unit, so the jobs are a target of their own.
add_library(etendue_jobs OBJECT ${job_sources})
etendue_group_by_folder(etendue_jobs ${job_sources})
set_target_properties(etendue_jobs PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(etendue_jobs PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(etendue_jobs PRIVATE etendue_internal)
target_compile_options(etendue_jobs PRIVATE ${ETENDUE_FRONT_END_OPTIMIZATION})
target_sources(etendue PRIVATE $<TARGET_OBJECTS:etendue_jobs>)
set_source_files_properties(core/execution.cpp PROPERTIES
  COMPILE_DEFINITIONS ETENDUE_VERSION="${PROJECT_VERSION}")

add_executable(etendue_cli ${cli_sources})
etendue_group_by_folder(etendue_cli ${cli_sources})
target_link_libraries(etendue_cli PRIVATE etendue etendue_internal CLI11::CLI11 Threads::Threads
                                          ${CMAKE_DL_LIBS})
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)  # CLI11 is slow to build.
target_compile_options(etendue_cli PRIVATE ${ETENDUE_FRONT_END_OPTIMIZATION})
set_target_properties(etendue_cli PROPERTIES
  OUTPUT_NAME etendue INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

if(SKBUILD)
  # Where pip puts NVRTC for CUDA 12 and 13. The library looks there when it loads it.
  set_target_properties(etendue PROPERTIES
    INSTALL_RPATH "$ORIGIN/../nvidia/cuda_nvrtc/lib;$ORIGIN/../nvidia/cu13/lib")
  set_target_properties(etendue_cli PROPERTIES INSTALL_RPATH "$ORIGIN/..")
  install(TARGETS etendue LIBRARY DESTINATION etendue NAMELINK_SKIP)
  install(TARGETS etendue_cli DESTINATION etendue/bin)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/etendue)
install(TARGETS etendue EXPORT etendue)
install(TARGETS etendue_cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT etendue NAMESPACE etendue:: FILE etendueConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(etendueConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/etendueConfigVersion.cmake DESTINATION ${package_dir})
