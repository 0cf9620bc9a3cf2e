cmake_minimum_required(VERSION 3.25)
project(ingot VERSION 0.1.0 LANGUAGES CXX)
# The number in the libraries' sonames, independent of the version. Raise it when compiled programs would break, as
# when a public struct gains a field.
set(INGOT_SOVERSION 1)

option(INGOT_TESTS "Build the tests" ON)
option(INGOT_WERROR "Treat warnings as errors" OFF)
set(INGOT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(INGOT_PYTHON "" CACHE FILEPATH "A Python with nanobind, to build the package for")

if(SKBUILD)
  include(cmake/Wheel.cmake)
endif()
include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(compat)
add_subdirectory(bench)
if(INGOT_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/Install.cmake)

if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
add_subdirectory(examples/camera)
add_subdirectory(examples/yolov3)
