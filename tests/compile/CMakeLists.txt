if(NOT TARGET ingot_cpu)
  return()
endif()

ingot_component(faulty_backend faulty ingot_plan)
target_include_directories(ingot_faulty_backend PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(faulty_worker worker/main.cpp)
target_link_libraries(faulty_worker PRIVATE ingot_faulty_backend ingot_trials)

ingot_test(compile ingot_compile ingot_faulty_backend)
target_compile_definitions(test_compile PRIVATE FAULTY_WORKER="$<TARGET_FILE:faulty_worker>")
add_dependencies(test_compile faulty_worker ingot_worker ingot_cpu)
