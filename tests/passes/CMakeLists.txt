ingot_test(passes ingot_passes)
