ingot_component(fuzz_targets targets ingot_engine_file ingot_tune)
target_include_directories(ingot_fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(ingot_fuzz_targets PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

ingot_test(fuzz ingot_fuzz_targets)

# The script `run` in this folder makes such a build.
if(INGOT_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer libfuzzer/entry.cpp)
  target_link_libraries(fuzzer PRIVATE ingot_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
