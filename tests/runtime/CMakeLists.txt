ingot_test(runtime ingot_runtime)
