file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS kernels/*.cuh)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=embedded.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake
  DEPENDS ${kernel_headers} ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)

# These two only write text, so they are built and tested without CUDA's headers too.
ingot_component(cuda_generate generate ingot_plan)
target_sources(ingot_cuda_generate PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
ingot_component(cuda_tensor_core tensor_core ingot_cuda_generate)

if(INGOT_HAS_CUDA)
  ingot_component(cuda_driver driver ingot_cuda_generate)
  target_include_directories(ingot_cuda_driver SYSTEM PUBLIC ${INGOT_CUDA_INCLUDE_DIRS})
  ingot_component(cuda_device device ingot_cuda_driver)
  ingot_component(cuda_libraries libraries ingot_cuda_device)
  ingot_module(cuda "module.cpp;cuda_device.cpp;tactics.cpp" ingot_cuda_libraries ingot_cuda_tensor_core)
endif()
