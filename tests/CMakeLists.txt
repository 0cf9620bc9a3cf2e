find_package(GTest REQUIRED)
include(GoogleTest)

ingot_component(test_support support ingot_plan GTest::gmock)
target_include_directories(ingot_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

# Tests spend their time in the code under test, so optimising them would only slow the build.
add_compile_options(-O0)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
