ingot_test(c_api ingot)
set(digits ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx)

add_dependencies(test_c_api classify)
add_test(NAME c_api.example COMMAND classify ${digits} ${CMAKE_CURRENT_BINARY_DIR}/digits.ingot)
set_tests_properties(c_api.example PROPERTIES PASS_REGULAR_EXPRESSION "^image takes up to 16 rows\nit is a 7\n$"
                     ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache)
