find_package(OpenMP COMPONENTS CXX)
if(TARGET ingot_cpu)
  ingot_test(cpu ingot_cpu_routines OpenMP::OpenMP_CXX)
endif()
