find_package(OpenMP COMPONENTS CXX)
if(TARGET ingot_cpu)
  ingot_test(cpu OpenMP::OpenMP_CXX)
endif()
