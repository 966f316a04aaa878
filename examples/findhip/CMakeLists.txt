cmake_minimum_required(VERSION 3.16)
project(any_above LANGUAGES CXX)

# FindHIP.cmake is in ROCm's lib/cmake/hip, or in the distribution's.
list(APPEND CMAKE_MODULE_PATH /opt/rocm/lib/cmake/hip /usr/lib/x86_64-linux-gnu/cmake/hip)
find_package(HIP MODULE REQUIRED)

set(source "${CMAKE_CURRENT_SOURCE_DIR}/../hip/any_above.cpp")
set_source_files_properties("${source}" PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_executable(any_above "${source}" HIPCC_OPTIONS -O0 -g)
# hipcc does the link, and CMake need not choose targets for it.
set_property(TARGET any_above PROPERTY HIP_ARCHITECTURES OFF)
