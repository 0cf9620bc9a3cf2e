include(${PROJECT_SOURCE_DIR}/cmake/Nvcc.cmake)

add_library(probe_code STATIC probes/probes.cpp)
target_include_directories(probe_code PUBLIC ${PROJECT_SOURCE_DIR}/include)
ingot_add_cuda_source(probe_code probes/kernels.cu)
add_library(probes MODULE probes/library.cpp)
target_link_libraries(probes PRIVATE probe_code)
# Beside the suite, so that the build folder can move to a machine with a GPU.
set_target_properties(probes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set_target_properties(probe_code probes PROPERTIES CXX_STANDARD 17)
# A sanitizer would stop the planted faults before the guard bytes could.
foreach(target probe_code probes)
  target_compile_options(${target} PRIVATE -pedantic-errors -fno-sanitize=all)
endforeach()
# An exported symbol of the standard library's could keep it loaded, whatever Ingot does.
target_link_options(probes PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/probes/exports.map)

ingot_test(plugin ingot probe_code)
add_dependencies(test_plugin probes)
