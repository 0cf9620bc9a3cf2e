add_executable(random_lengths random_lengths.cpp)
target_link_libraries(random_lengths PRIVATE ingot::ingot)
