ingot_test(lower ingot_plan)
