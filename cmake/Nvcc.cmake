# Ingot itself needs no nvcc. Plugins in the examples and tests use it where it exists, and their CPU twins elsewhere.
find_package(CUDAToolkit 12 QUIET)

# Compiles a .cu file into the target, and defines WITH_CUDA for it and its users. Does nothing without nvcc.
# CMake's CUDA language would hand nvcc the warnings and sanitizers that are meant for the C++ compiler.
function(ingot_add_cuda_source target source)
  if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cudart_static)
    return()
  endif()
  cmake_path(GET source FILENAME name)
  add_custom_command(OUTPUT ${name}.o DEPENDS ${source} DEPFILE ${name}.d VERBATIM
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -O2 -Xcompiler=-fPIC -DWITH_CUDA
                             -gencode=arch=compute_75,code=[sm_75,compute_75] -gencode=arch=compute_90,code=sm_90
                             -I${PROJECT_SOURCE_DIR}/include -MD -MF ${name}.d
                             -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.o)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  target_compile_definitions(${target} PUBLIC WITH_CUDA)
  target_link_libraries(${target} PUBLIC CUDA::cudart_static)
endfunction()
