# The C interface, which is part of libingot.so.
ingot_component(c_api . ingot_options)
target_sources(ingot PRIVATE $<TARGET_OBJECTS:ingot_c_api>)
target_link_libraries(ingot PRIVATE ingot_options)
