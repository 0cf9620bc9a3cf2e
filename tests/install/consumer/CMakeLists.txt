cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(ingot 0.1 REQUIRED)

add_executable(native native.cpp)
target_link_libraries(native PRIVATE ingot::ingot)

add_executable(migrated migrated.cpp)
target_link_libraries(migrated PRIVATE ingot::nvinfer)
set_target_properties(migrated PROPERTIES CXX_STANDARD 14)

add_executable(migrated8 migrated.cpp)
target_link_libraries(migrated8 PRIVATE ingot::nvinfer8)
