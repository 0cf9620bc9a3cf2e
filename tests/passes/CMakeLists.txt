ingot_test(passes ingot_compile)
