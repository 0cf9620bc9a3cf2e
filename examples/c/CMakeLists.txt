# Ingot from C99. Outside this tree: cc classify.c -I"$(ingot paths include)" -L"$(ingot paths lib)" -lingot
enable_language(C)
add_executable(classify EXCLUDE_FROM_ALL classify.c)
target_link_libraries(classify PRIVATE ingot::ingot)
set_target_properties(classify PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF UNITY_BUILD OFF)
# Some of the warnings that the project turns off exist only in C++.
get_target_property(options classify COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "^-Wno-")
set_target_properties(classify PROPERTIES COMPILE_OPTIONS "${options};-pedantic-errors")
