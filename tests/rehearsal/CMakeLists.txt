ingot_test(rehearsal ingot_rehearsal)
