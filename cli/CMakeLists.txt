find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp bench/*.cpp inspect/*.cpp verify/*.cpp)
add_executable(ingot_cli ${sources})
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
target_compile_definitions(ingot_cli PRIVATE INGOT_VERSION="${PROJECT_VERSION}"
                                             INGOT_SONAME="libingot.so.${INGOT_SOVERSION}")
# It links the components, not libingot.so, for what the public API leaves out: diagnosis, device memory and profiles.
target_link_libraries(ingot_cli PRIVATE ingot_api ingot_cli_support ingot_inspect ingot_options ingot_verify
                                        CLI11::CLI11)
add_dependencies(ingot_cli ingot_companions)

include(inspect/page/embed.cmake)
target_include_directories(ingot_cli PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})

# Parsing a command line takes no time, but optimising CLI11 does.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
