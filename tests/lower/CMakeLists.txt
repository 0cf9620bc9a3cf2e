ingot_test(lower ingot_lower)
