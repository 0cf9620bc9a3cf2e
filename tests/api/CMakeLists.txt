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
target_compile_definitions(test_api PRIVATE
  FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  EXITING_HOST="$<TARGET_FILE:exiting_host>"
  CLOSING_HOST="$<TARGET_FILE:closing_host>"
  USING_LIBRARY="$<TARGET_FILE:using_library>")

find_package(X11)
find_program(XVFB_RUN xvfb-run)
if(X11_FOUND AND XVFB_RUN)
  add_executable(window_host host/window_host.cpp)
  target_link_libraries(window_host PRIVATE example_networks X11::X11)
  add_dependencies(test_api window_host)
  target_compile_definitions(test_api PRIVATE WINDOW_HOST="$<TARGET_FILE:window_host>" XVFB_RUN="${XVFB_RUN}")
endif()
