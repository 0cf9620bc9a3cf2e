if(NOT TARGET ingot_cpu)
  return()
endif()

ingot_component(faulty_backend faulty ingot_plan)
target_include_directories(ingot_faulty_backend PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
if(INGOT_HAS_CUDA)
  target_compile_definitions(ingot_faulty_backend PRIVATE INGOT_HAS_CUDA)
  target_link_libraries(ingot_faulty_backend PRIVATE ingot_cuda_device)
endif()

add_executable(faulty_worker worker/main.cpp)
target_link_libraries(faulty_worker PRIVATE ingot_faulty_backend ingot_autotune)

ingot_test(compile ingot_compile ingot_runtime ingot_faulty_backend)
add_dependencies(test_compile faulty_worker ingot_worker ingot_cpu)
ingot_test_on_fake_gpu(compile tactics *BadTactic.*:Supervising.*)
