if(TARGET ingot_cpu)
  ingot_test(cpu ingot_cpu_routines)
endif()
