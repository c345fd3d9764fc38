# A project outside Etendue that uses the installed library.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)
find_package(etendue 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE etendue::etendue)
