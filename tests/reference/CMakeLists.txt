ingot_test(reference ingot_reference)
