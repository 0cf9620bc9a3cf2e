ingot_test(models ingot_inspect ingot_passes ingot_plan)
