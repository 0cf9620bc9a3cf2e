# Runs CUDA text on the host. The sanitizers cannot follow its fibres, so they watch only the kernels.
add_library(ingot_cuda_host STATIC fibre.cpp grid.cpp host_module.cpp)
target_link_libraries(ingot_cuda_host PUBLIC ingot_cuda_generate)
target_include_directories(ingot_cuda_host PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(ingot_cuda_host PRIVATE -O1 -fno-sanitize=all)
if(INGOT_CCACHE)
  set(launcher ${INGOT_CCACHE})
endif()
target_compile_definitions(ingot_cuda_host PRIVATE INGOT_SHIM_LAUNCHER="${launcher}"
                           INGOT_SHIM_COMPILER="${CMAKE_CXX_COMPILER}" INGOT_SHIM_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

# AddressSanitizer must be in a program from its start, to watch kernels that are loaded later.
add_library(ingot_cuda_shim STATIC shim.cpp)
target_link_libraries(ingot_cuda_shim PUBLIC ingot_cuda_host)
target_link_options(ingot_cuda_shim INTERFACE -fsanitize=address)
