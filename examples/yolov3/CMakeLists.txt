include(${PROJECT_SOURCE_DIR}/cmake/Nvcc.cmake)

# Plugins need Ingot's headers, but not its library.
add_library(yolov3_plugin_code STATIC plugins.cpp)
target_include_directories(yolov3_plugin_code PUBLIC ${PROJECT_SOURCE_DIR}/include)
ingot_add_cuda_source(yolov3_plugin_code plugins.cu)

add_executable(yolov3 main.cpp network.cpp weights.cpp)
target_link_libraries(yolov3 PRIVATE yolov3_plugin_code ingot::ingot)

# The same two, for `ingot --plugin`.
add_library(yolov3_plugins MODULE library.cpp)
target_link_libraries(yolov3_plugins PRIVATE yolov3_plugin_code)

if(INGOT_TESTS)
  add_test(NAME example.yolov3 COMMAND yolov3 --small --runs 20)
  add_test(NAME example.yolov3_function COMMAND yolov3 --small --runs 2 --function)
  set_tests_properties(example.yolov3 example.yolov3_function
                       PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache)
endif()
