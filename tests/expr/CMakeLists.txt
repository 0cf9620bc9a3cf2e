ingot_test(expr ingot_expr)
