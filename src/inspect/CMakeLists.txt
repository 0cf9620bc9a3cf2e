ingot_component(inspect . ingot_engine_file ingot_import ingot_passes ingot_runtime)
