# Ingot inside other programs. Each is a library that its host loads, on top of libingot.so.

ingot_component(integrations_common common ingot ingot_options ingot_network)
target_include_directories(ingot_integrations_common PUBLIC ${PROJECT_SOURCE_DIR})

add_custom_target(ingot_integrations)

# A library from the sources in a folder, which exports what that folder's exports.map lists.
function(ingot_integration folder file_name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(ingot_${folder} MODULE ${sources})
  target_link_libraries(ingot_${folder} PRIVATE ingot_integrations_common ${ARGN})
  target_link_options(ingot_${folder} PRIVATE LINKER:-z,nodelete
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
  set_target_properties(ingot_${folder} PROPERTIES OUTPUT_NAME ${file_name} INSTALL_RPATH $ORIGIN/..
                                                   LIBRARY_OUTPUT_DIRECTORY ${INGOT_MODULE_DIRECTORY})
  add_dependencies(ingot_integrations ingot_${folder})
endfunction()

find_package(nlohmann_json REQUIRED)
ingot_integration(triton triton_ingot nlohmann_json::nlohmann_json)

set(INGOT_ONNXRUNTIME_ROOT "" CACHE PATH "A prefix with the headers of ONNX Runtime 1.23 or later")
find_path(onnxruntime_headers onnxruntime_ep_c_api.h NO_CACHE
          HINTS ${INGOT_ONNXRUNTIME_ROOT} ENV INGOT_ONNXRUNTIME_ROOT ENV CONDA_PREFIX
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime)
if(onnxruntime_headers)
  ingot_integration(onnxruntime onnxruntime_providers_ingot)
  target_include_directories(ingot_onnxruntime SYSTEM PRIVATE ${onnxruntime_headers})
else()
  message(NOTICE "No headers of ONNX Runtime 1.23 or later: building without its execution provider. "
                 "See docs/onnx-runtime.md.")
endif()
