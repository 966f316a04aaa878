cmake_minimum_required(VERSION 3.25)
project(count_above LANGUAGES CXX)

find_package(IntelSYCL REQUIRED)

add_executable(count_above count_above.cpp)
add_sycl_to_target(TARGET count_above SOURCES count_above.cpp)
