# TensorRT's command line and C++ interface, as adapters over Ingot's.

# An object library from one folder here. It finds Ingot's symbols wherever it is linked.
function(ingot_compat_part name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(ingot_compat_${name} OBJECT ${sources})
  target_include_directories(ingot_compat_${name} PRIVATE .. include ../include ../src)
  target_link_libraries(ingot_compat_${name} PRIVATE fmt::fmt)
endfunction()

foreach(part core trtexec nvinfer)
  ingot_compat_part(${part})
endforeach()

target_link_libraries(ingot_cli PRIVATE ingot_compat_trtexec ingot_compat_core)
if(INGOT_HAS_CUDA)
  target_sources(ingot_compat_trtexec PRIVATE trtexec/cuda/cuda_stream.cpp)
  target_compile_definitions(ingot_compat_trtexec PRIVATE INGOT_HAS_CUDA)
  target_link_libraries(ingot_compat_trtexec PRIVATE ingot_cuda_driver)
endif()

add_library(ingot_nvinfer SHARED)
add_library(ingot::nvinfer ALIAS ingot_nvinfer)
target_link_libraries(ingot_nvinfer PRIVATE ingot_compat_nvinfer ingot_compat_core ingot ingot_inspect)
target_include_directories(ingot_nvinfer INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:include/ingot/nvinfer>)
target_compile_features(ingot_nvinfer INTERFACE cxx_std_14)
target_link_options(ingot_nvinfer PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/nvinfer/exports.map)
set_target_properties(ingot_nvinfer PROPERTIES SOVERSION ${INGOT_SOVERSION} EXPORT_NAME nvinfer INSTALL_RPATH $ORIGIN)
