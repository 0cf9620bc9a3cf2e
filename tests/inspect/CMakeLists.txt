# What a profiler would inject; tests/cli loads it.
add_library(nvtx_recorder MODULE nvtx/recorder.cpp)
target_include_directories(nvtx_recorder SYSTEM PRIVATE ${INGOT_CUDA_INCLUDE_DIRS})
set_target_properties(nvtx_recorder PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

if(TARGET ingot_cuda)
  ingot_test(inspect ingot_inspect ingot_compile)
  target_sources(test_inspect PRIVATE ../import/draft.cpp)
  add_dependencies(test_inspect ingot_cuda)
endif()
