if(NOT INGOT_HAS_CUDA)
  return()
endif()

# The fakes are linked, and so are what the CUDA back end finds first, even on a machine with a GPU.
ingot_test(cuda_runtime ingot ingot_cuda_libraries)
target_link_libraries(test_cuda_runtime PRIVATE ingot_fake_driver ingot_fake_nvrtc)
target_link_options(test_cuda_runtime PRIVATE LINKER:--no-as-needed LINKER:--disable-new-dtags)
target_compile_definitions(test_cuda_runtime PRIVATE INGOT_FAKE_CUDNN="$<TARGET_FILE:ingot_fake_cudnn>"
                           INGOT_FAKES="$<TARGET_FILE_DIR:ingot_fake_driver>:$<TARGET_FILE_DIR:ingot_fake_nvrtc>")
add_dependencies(test_cuda_runtime ingot_fake_cudnn)
