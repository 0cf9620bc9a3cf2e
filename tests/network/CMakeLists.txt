ingot_test(network ingot_network)
