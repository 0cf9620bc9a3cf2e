# TensorRT's command line and C++ interface, as adapters over one core.

# An object library from some folders here. It finds Ingot's symbols wherever it is linked.
function(ingot_compat_part name folders)
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  add_library(ingot_compat_${name} OBJECT ${sources})
  target_include_directories(ingot_compat_${name} PRIVATE .. include ../include ../src)
  target_compile_definitions(ingot_compat_${name} PRIVATE INGOT_NVINFER_ALL)
  target_link_libraries(ingot_compat_${name} PRIVATE fmt::fmt)
  # This code only describes work, so it is optimised for the time that it takes to compile.
  target_compile_options(ingot_compat_${name} PRIVATE -Og)
endfunction()

ingot_compat_part(network "core/network;core/layers")
ingot_compat_part(core "core;core/plugins;core/engine")
ingot_compat_part(trtexec trtexec)
ingot_compat_part(nvinfer nvinfer)

target_link_libraries(ingot_cli PRIVATE ingot_compat_trtexec ingot_compat_core ingot_compat_network)
target_include_directories(ingot_cli PRIVATE include)
target_compile_definitions(ingot_cli PRIVATE INGOT_NVINFER_ALL)
# A plugin library that `exec` loads must register with the command's own copy of the core.
target_link_options(ingot_cli PRIVATE LINKER:--export-dynamic-symbol=getPluginRegistry
                    LINKER:--export-dynamic-symbol=getLogger)
if(INGOT_HAS_CUDA)
  target_sources(ingot_compat_trtexec PRIVATE trtexec/cuda/cuda_stream.cpp)
  target_compile_definitions(ingot_compat_trtexec PRIVATE INGOT_HAS_CUDA)
  target_link_libraries(ingot_compat_trtexec PRIVATE ingot_cuda_driver)
endif()

add_library(ingot_nvinfer SHARED)
add_library(ingot::nvinfer ALIAS ingot_nvinfer)
target_link_libraries(ingot_nvinfer PRIVATE ingot_compat_nvinfer ingot_compat_core ingot_compat_network ingot
                                            ingot_inspect)
target_include_directories(ingot_nvinfer INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:include/ingot/nvinfer>)
target_compile_features(ingot_nvinfer INTERFACE cxx_std_11)
target_link_options(ingot_nvinfer PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/nvinfer/exports.map)
# The second path is for when it is found through a link in lib/ingot/nvinfer.
set_target_properties(ingot_nvinfer PROPERTIES SOVERSION ${INGOT_NVINFER_SOVERSION} EXPORT_NAME nvinfer
                                               INSTALL_RPATH "$ORIGIN;$ORIGIN/../..")

# ingot::nvinfer8 and its siblings: the same library, with that release's declarations.
set(INGOT_TENSORRT_RELEASES 7 8 10 11 CACHE INTERNAL "")
foreach(release ${INGOT_TENSORRT_RELEASES})
  add_library(ingot_nvinfer${release} INTERFACE)
  add_library(ingot::nvinfer${release} ALIAS ingot_nvinfer${release})
  target_link_libraries(ingot_nvinfer${release} INTERFACE ingot_nvinfer)
  target_compile_definitions(ingot_nvinfer${release} INTERFACE INGOT_TENSORRT=${release})
  set_target_properties(ingot_nvinfer${release} PROPERTIES EXPORT_NAME nvinfer${release})
endforeach()
