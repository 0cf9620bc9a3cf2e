if(NOT TARGET ingot_cpu)
  return()
endif()

# What a user of TensorRT wrote: C++14 that names nothing of Ingot's. On the CPU, a few lines stand in for the CUDA
# runtime; tests/compat/run_on_gpu builds the same programs with the real one.
foreach(program style_8 style_10 eight_threads)
  add_executable(nvinfer_${program} programs/${program}.cpp)
  target_include_directories(nvinfer_${program} PRIVATE programs/host_runtime)
  target_link_libraries(nvinfer_${program} PRIVATE ingot::nvinfer Threads::Threads)
  target_compile_options(nvinfer_${program} PRIVATE -pedantic-errors)
  set_target_properties(nvinfer_${program} PROPERTIES CXX_STANDARD 14)
endforeach()

ingot_test(compat example_networks ingot::nvinfer ingot_network)
add_dependencies(test_compat nvinfer_style_8 nvinfer_style_10 nvinfer_eight_threads)
