if(NOT TARGET ingot_cpu)
  return()
endif()

# What a user of TensorRT wrote: C++14 that names nothing of Ingot's. On the CPU, a few lines stand in for the CUDA
# runtime; tests/compat/run_on_gpu builds the same programs with the real one.
function(ingot_nvinfer_program program release)
  add_executable(nvinfer_${program} programs/${program}.cpp)
  target_include_directories(nvinfer_${program} PRIVATE programs/host_runtime)
  target_link_libraries(nvinfer_${program} PRIVATE ingot::nvinfer${release} Threads::Threads)
  target_compile_options(nvinfer_${program} PRIVATE -pedantic-errors -Og)
  set_target_properties(nvinfer_${program} PROPERTIES CXX_STANDARD 14)
  add_dependencies(test_compat nvinfer_${program})
endfunction()

ingot_test(compat example_networks ingot::nvinfer8 ingot_network)
ingot_nvinfer_program(yolov3_7 7)
ingot_nvinfer_program(old_plugins_7 7)
ingot_nvinfer_program(style_8 8)
ingot_nvinfer_program(style_10 10)
ingot_nvinfer_program(eight_threads 11)

# For tests/python/test_tensorrt_plugins.py.
if(INGOT_PYTHON)
  add_library(nvinfer_test_plugins MODULE plugins/library.cpp)
  target_link_libraries(nvinfer_test_plugins PRIVATE ingot::nvinfer)
  target_compile_options(nvinfer_test_plugins PRIVATE -Og)
endif()
