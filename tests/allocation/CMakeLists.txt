# A program of its own, since it replaces operator new.
ingot_test(allocation example_networks)
