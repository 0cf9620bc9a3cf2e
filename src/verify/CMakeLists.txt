ingot_component(verify . ingot_compile ingot_runtime)
