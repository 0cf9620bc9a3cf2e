ingot_test(kernel ingot_lower)
