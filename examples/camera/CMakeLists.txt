add_executable(camera camera.cpp)
target_link_libraries(camera PRIVATE ingot::ingot Threads::Threads)

# The example allocates its own device memory, for which it needs the CUDA runtime. Without one it runs on the CPU.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  target_compile_definitions(camera PRIVATE CAMERA_HAS_CUDA)
  target_link_libraries(camera PRIVATE CUDA::cudart_static)
endif()

if(INGOT_TESTS)
  set(model ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx)
  add_test(NAME example.camera COMMAND camera ${model} ${model} 100)
  set_tests_properties(example.camera PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache)
endif()
