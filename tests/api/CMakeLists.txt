# What a user would write: C++17, with only the public headers and the shared library.
add_library(example_networks STATIC host/networks.cpp)
target_link_libraries(example_networks PUBLIC ingot Threads::Threads)
add_executable(exiting_host host/exiting_host.cpp)
target_link_libraries(exiting_host PRIVATE example_networks)
add_library(using_library MODULE host/using_library.cpp)
target_link_libraries(using_library PRIVATE example_networks)
add_executable(closing_host host/closing_host.cpp)
target_link_libraries(closing_host PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(example_networks exiting_host using_library closing_host PROPERTIES CXX_STANDARD 17)
target_compile_options(example_networks PRIVATE -pedantic-errors)

ingot_test(api example_networks)
add_dependencies(test_api exiting_host using_library closing_host)
# The suite finds its hosts and fixtures beside itself, so that the build folder can move to a machine with a GPU.
set_target_properties(using_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
configure_file(fixtures/format_1.ingot ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fixtures/format_1.ingot COPYONLY)

find_package(X11)
if(X11_FOUND)
  add_executable(window_host host/window_host.cpp)
  target_link_libraries(window_host PRIVATE example_networks X11::X11)
  add_dependencies(test_api window_host)
endif()
