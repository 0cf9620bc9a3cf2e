ingot_component(api . ingot_calibrate ingot_generate ingot_inspect)
target_compile_definitions(ingot_api PRIVATE INGOT_VERSION="${PROJECT_VERSION}")

# The public library. Tensor, Error and the option types live in src/base.
add_library(ingot SHARED $<TARGET_OBJECTS:ingot_api> $<TARGET_OBJECTS:ingot_base>)
add_library(ingot::ingot ALIAS ingot)
target_link_libraries(ingot PRIVATE ingot_calibrate ingot_generate ingot_inspect)
target_include_directories(ingot PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(ingot INTERFACE cxx_std_17)
target_link_options(ingot PRIVATE LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ingot PROPERTIES SOVERSION ${INGOT_SOVERSION} LINKER_LANGUAGE CXX)

# What the library loads or starts at run time. Back ends are defined later, and only where they can be built.
add_custom_target(ingot_companions)
function(ingot_add_companions)
  foreach(companion ingot_worker ingot_cpu ingot_cuda)
    if(TARGET ${companion})
      add_dependencies(ingot_companions ${companion})
    endif()
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL ingot_add_companions)
add_dependencies(ingot ingot_companions)
