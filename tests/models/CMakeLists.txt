ingot_test(models ingot_passes ingot_plan)
