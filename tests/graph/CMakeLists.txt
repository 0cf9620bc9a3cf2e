ingot_test(graph ingot_reference)
