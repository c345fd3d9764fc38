# Finds each dependency, or names the Debian package that has it.
macro(etendue_require found name package)
  if(NOT ${found})
    message(FATAL_ERROR "${name} was not found. On Debian or Ubuntu: apt install ${package}")
  endif()
endmacro()

macro(etendue_find name package)
  find_package(${name} QUIET ${ARGN})
  etendue_require(${name}_FOUND ${name} ${package})
endmacro()

macro(etendue_find_with_pkg_config name package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${name})
  etendue_require(${name}_FOUND ${name} ${package})
endmacro()

find_package(Threads REQUIRED)
etendue_find(PkgConfig pkg-config)
etendue_find(fmt libfmt-dev)
etendue_find(CLI11 libcli11-dev)
etendue_find(nlohmann_json nlohmann-json3-dev)
etendue_find(Eigen3 libeigen3-dev NO_MODULE)
etendue_find(PNG libpng-dev)
etendue_find_with_pkg_config(libhwy libhwy-dev)
etendue_find_with_pkg_config(cfitsio libcfitsio-dev)
etendue_find_with_pkg_config(hdf5 libhdf5-dev)
etendue_find_with_pkg_config(wcslib wcslib-dev)
etendue_find(JPEG libjpeg-dev)
etendue_find(TIFF libtiff-dev 4.5)
etendue_find(ZLIB zlib1g-dev)

find_path(OPENCL_INCLUDE_DIR CL/cl.h)
etendue_require(OPENCL_INCLUDE_DIR "CL/cl.h" opencl-headers)

set(ETENDUE_LIBRARIES PkgConfig::cfitsio PkgConfig::hdf5 JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB
                      PkgConfig::wcslib Eigen3::Eigen Threads::Threads ${CMAKE_DL_LIBS})
