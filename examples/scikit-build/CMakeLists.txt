cmake_minimum_required(VERSION 3.21)
project(any_above LANGUAGES CXX)

add_library(any_above MODULE ../hip/any_above.cpp)
install(TARGETS any_above DESTINATION any_above)
