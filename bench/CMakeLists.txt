add_executable(random_lengths random_lengths.cpp)
target_link_libraries(random_lengths PRIVATE ingot::ingot)

add_executable(call_time call_time.cpp)
target_link_libraries(call_time PRIVATE ingot::ingot)
