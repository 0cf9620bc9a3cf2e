set(Python_EXECUTABLE ${INGOT_PYTHON})
# From Python 3.12 on, a wheel takes the stable ABI, and so serves every later version too.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/ingot)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp ../compat/python/*.cpp)
nanobind_add_module(ingot_python NB_DOMAIN ingot STABLE_ABI NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
# nanobind's own sources are not ours to lint.
get_target_property(nanobind_library ingot_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(ingot_python PRIVATE ingot ingot_nvinfer)
target_compile_definitions(ingot_python PRIVATE INGOT_NVINFER_ALL)
target_include_directories(ingot_python PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
add_dependencies(ingot_python ingot_cli)
set_target_properties(ingot_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# With links to the Python sources, the build folder's python/ can go on PYTHONPATH.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ingot ingot/[a-z]* ingot/_[a-z]* ingot/__*.py)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ingot/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS ingot_python LIBRARY DESTINATION . COMPONENT python)
  install(CODE "execute_process(COMMAND \"${Python_EXECUTABLE}\" \"${CMAKE_CURRENT_SOURCE_DIR}/bundle_libraries.py\"
                                        \"\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)" COMPONENT python)
else()
  # So that torch.compile finds its back end there too.
  file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml entry_point REGEX "compile_graph")
  string(REPLACE "\"" "" entry_point "${entry_point}")
  file(WRITE ${package}_build.dist-info/entry_points.txt "[torch_dynamo_backends]\n${entry_point}\n")
  file(WRITE ${package}_build.dist-info/METADATA "Name: ingot-build\nVersion: ${PROJECT_VERSION}\n")
endif()
