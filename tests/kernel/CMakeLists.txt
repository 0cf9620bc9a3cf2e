ingot_test(kernel ingot_plan)
