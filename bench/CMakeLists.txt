# The published methods, written plainly, for the benchmarks to load.
file(GLOB sources CONFIGURE_DEPENDS direct/*.cpp)
add_library(etendue_direct MODULE ${sources})
