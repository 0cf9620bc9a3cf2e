ingot_test(editing ingot)

# For test_saved.py.
add_executable(save_networks program/save_networks.cpp)
target_link_libraries(save_networks PRIVATE ingot)
set_target_properties(save_networks PROPERTIES CXX_STANDARD 17)
