cmake_minimum_required(VERSION 3.21)
project(any_above LANGUAGES CXX)

# hipcc compiles C++ files as HIP. With any other C++ compiler, CMake's HIP language takes over.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__HIP__ "" CXX_COMPILES_HIP)
if(NOT CXX_COMPILES_HIP)
  enable_language(HIP)
  set_source_files_properties(any_above.cpp PROPERTIES LANGUAGE HIP)
endif()

add_executable(any_above any_above.cpp)
