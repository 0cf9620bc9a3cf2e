ingot_component(autotune . ingot_tune)

add_executable(ingot_worker program/main.cpp)
target_link_libraries(ingot_worker PRIVATE ingot_autotune)
set_target_properties(ingot_worker PROPERTIES OUTPUT_NAME ingot-worker)
