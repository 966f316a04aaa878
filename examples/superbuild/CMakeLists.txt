cmake_minimum_required(VERSION 3.21)
project(superbuild LANGUAGES NONE)

include(ExternalProject)
ExternalProject_Add(any_above
  SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../hip"
  BINARY_DIR any_above
  CMAKE_ARGS -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_BUILD_TYPE=Debug
  INSTALL_COMMAND "")
