if(NOT TARGET ingot_cpu)
  return()
endif()

find_package(hwy CONFIG REQUIRED)
ingot_test(backend ingot_lower hwy::hwy)
add_dependencies(test_backend ingot_cpu)
if(TARGET ingot_cuda)
  add_dependencies(test_backend ingot_cuda)
endif()

# The CPU's loops are compiled for several instruction sets, and a run reaches only the best that it is allowed.
foreach(instruction_set avx2 baseline)
  add_test(NAME backend.${instruction_set} COMMAND test_backend --gtest_filter=*/cpu:-*Random*)
  set_tests_properties(backend.${instruction_set} PROPERTIES ENVIRONMENT INGOT_TEST_INSTRUCTIONS=${instruction_set})
endforeach()
