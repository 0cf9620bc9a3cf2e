ingot_test(import ingot_import ingot_passes ingot_plan)
target_compile_definitions(test_import PRIVATE OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
