find_package(GTest REQUIRED)
include(GoogleTest)

ingot_component(test_support support ingot_lower GTest::gmock)
target_include_directories(ingot_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

# The programs that CTest runs, without the command and the others that only the Python tests use.
add_custom_target(ctest_programs)
add_dependencies(ctest_programs camera yolov3)
if(INGOT_HAS_CUDA)
  add_dependencies(ctest_programs ingot_driver_spy)
endif()

# Runs some tests of a suite again, in one process, on the fake driver.
function(ingot_test_on_fake_gpu suite name filter)
  # These are too slow under AddressSanitizer. The suite cuda_runtime covers the fake driver there.
  if(NOT INGOT_HAS_CUDA OR INGOT_SANITIZE MATCHES address)
    return()
  endif()
  add_dependencies(test_${suite} ingot_cuda ingot_fake_driver ingot_fake_nvrtc ingot_driver_spy)
  add_test(NAME fake_gpu.${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/fake_cuda/run ${PROJECT_BINARY_DIR}
                                         $<TARGET_FILE:test_${suite}> --gtest_filter=${filter})
  set_tests_properties(fake_gpu.${name} PROPERTIES FAIL_REGULAR_EXPRESSION "fake CUDA driver:;] 0 tests from 0"
                       ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache)
endfunction()

# Tests spend their time in the code under test, so optimising them would only slow the build.
add_compile_options(-O0)

add_library(ingot_test_main STATIC main.cpp)
target_link_libraries(ingot_test_main PUBLIC GTest::gtest)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
if(INGOT_SANITIZE)
  # The ordinary build already runs these suites' kernels under AddressSanitizer, on the shim.
  list(FILTER suites EXCLUDE REGEX "/cuda_(generate|tensor_core)/CMakeLists.txt$")
endif()
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
