ingot_test(base ingot_base)
