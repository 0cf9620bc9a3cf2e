add_custom_command(
  OUTPUT metadata_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o . ${CMAKE_CURRENT_SOURCE_DIR}/metadata.fbs
  DEPENDS metadata.fbs)

ingot_component(engine_file . ingot_plan ingot_precision)
target_sources(ingot_engine_file PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/metadata_generated.h)
target_include_directories(ingot_engine_file SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${FLATBUFFERS_INCLUDE_DIR})
