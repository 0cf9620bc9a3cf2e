cmake_minimum_required(VERSION 3.25)
project(ingot VERSION 0.1.0 LANGUAGES CXX)

option(INGOT_TESTS "Build the tests" ON)
option(INGOT_WERROR "Treat warnings as errors" OFF)
set(INGOT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(bench)
include(cmake/Install.cmake)

if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
add_subdirectory(examples/camera)
