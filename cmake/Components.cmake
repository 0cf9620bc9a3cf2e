# The kinds of target that Ingot is made of.

# A static library from the sources in a folder, or in a list of them.
function(ingot_component name folders)
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  add_library(ingot_${name} STATIC ${sources})
  target_include_directories(ingot_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(ingot_${name} PUBLIC ${ARGN})
endfunction()

# A back end, loaded on demand. It is never unloaded, and exports only its entry point.
function(ingot_module name source)
  add_library(ingot_${name} MODULE ${source})
  target_link_libraries(ingot_${name} PRIVATE ${ARGN})
  target_link_options(ingot_${name} PRIVATE LINKER:-z,nodelete LINKER:-z,defs
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module.map)
  set_target_properties(ingot_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${INGOT_MODULE_DIRECTORY})
endfunction()

# A GoogleTest program from the sources in the current folder. tests/CMakeLists.txt defines the targets that it names.
function(ingot_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE ingot_test_main ingot_test_support ${ARGN} GTest::gmock)
  add_dependencies(ctest_programs test_${name})
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 600 ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache)
endfunction()
