# What `make` does before it configures, for a build that pip has started.

set(INGOT_PYTHON ${Python_EXECUTABLE})

# As root, which is usual in a container, missing packages are installed. Anyone else is told how.
set(ENV{INGOT_NO_SUDO} 1)
execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/install-packages build COMMAND_ERROR_IS_FATAL ANY)

if(NOT DEFINED INGOT_CUDA_ROOTS)
  set(mode auto)
  if(DEFINED ENV{INGOT_CUDA})
    set(mode $ENV{INGOT_CUDA})
  endif()
  # It runs a pip of its own, which must not see the build's isolated packages.
  execute_process(COMMAND env -u PYTHONPATH bash ${PROJECT_SOURCE_DIR}/scripts/find-cuda ${mode} ${PROJECT_BINARY_DIR}
                  OUTPUT_VARIABLE roots OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(INGOT_CUDA_ROOTS "${roots}" CACHE STRING "")
endif()

if(NOT DEFINED INGOT_ONNXRUNTIME_ROOT)
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/find-onnxruntime ${PROJECT_BINARY_DIR}
                  OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(INGOT_ONNXRUNTIME_ROOT "${root}" CACHE PATH "")
endif()

# pip hides warnings, so a missing back end is an error.
function(ingot_expect_back_ends)
  if(NOT TARGET ingot_cpu)
    message(FATAL_ERROR "The CPU back end needs Highway (libhwy-dev)")
  endif()
  if(INGOT_CUDA_ROOTS AND NOT TARGET ingot_cuda)
    message(FATAL_ERROR "CUDA's headers in ${INGOT_CUDA_ROOTS} are incomplete; set INGOT_CUDA to wheels, or to off")
  endif()
endfunction()
cmake_language(DEFER CALL ingot_expect_back_ends)
