# Ingot from C99. Outside this tree: cc classify.c -I"$(ingot paths include)" -L"$(ingot paths lib)" -lingot
enable_language(C)
add_executable(classify EXCLUDE_FROM_ALL classify.c)
target_link_libraries(classify PRIVATE ingot::ingot)
set_target_properties(classify PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF UNITY_BUILD OFF)
target_compile_options(classify PRIVATE -pedantic-errors)
