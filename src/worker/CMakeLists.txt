ingot_component(trials . ingot_compile)

add_executable(ingot_worker program/main.cpp)
target_link_libraries(ingot_worker PRIVATE ingot_trials)
set_target_properties(ingot_worker PROPERTIES OUTPUT_NAME ingot-worker)
