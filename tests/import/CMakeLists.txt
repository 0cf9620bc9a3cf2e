ingot_test(import ingot_import ingot_compile ingot_lower)
target_compile_definitions(test_import PRIVATE OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
