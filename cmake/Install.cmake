# What `cmake --install` and CPack deliver. The components are runtime, cli, compat and development.

# The library finds its back ends and its worker relative to itself, so the folders are fixed and the prefix may move.
function(ingot_install target component folder)
  if(TARGET ${target})
    install(TARGETS ${target} DESTINATION ${folder} COMPONENT ${component})
  endif()
endfunction()

install(TARGETS ingot EXPORT ingot LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS ingot_nvinfer EXPORT ingot LIBRARY DESTINATION lib COMPONENT compat NAMELINK_COMPONENT development)
ingot_install(ingot_cpu runtime lib/ingot)
ingot_install(ingot_cuda runtime lib/ingot)
ingot_install(ingot_triton runtime lib/ingot)
ingot_install(ingot_onnxruntime runtime lib/ingot)
ingot_install(ingot_worker runtime bin)
ingot_install(ingot_cli cli bin)

install(DIRECTORY include/ingot DESTINATION include COMPONENT development)
# In a folder of their own, so that they never shadow TensorRT's by accident.
install(DIRECTORY compat/include/ DESTINATION include/ingot/nvinfer COMPONENT development)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ingot NAMESPACE ingot:: FILE ingot-config.cmake DESTINATION lib/cmake/ingot COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/ingot-config-version.cmake DESTINATION lib/cmake/ingot COMPONENT development)

foreach(package ingot ingot-nvinfer)
  configure_file(cmake/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION lib/pkgconfig COMPONENT development)
endforeach()

foreach(release ${INGOT_TENSORRT_RELEASES})
  set(suffix ${release})
  set(definition " -DINGOT_TENSORRT=${release}")
  configure_file(cmake/ingot-nvinfer.pc.in ingot-nvinfer${release}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/ingot-nvinfer${release}.pc DESTINATION lib/pkgconfig COMPONENT development)
  install(TARGETS ingot_nvinfer${release} EXPORT ingot COMPONENT development)
endforeach()

# TensorRT's library names, likewise in a folder of their own, for builds that only take -I and -L.
set(links ${PROJECT_BINARY_DIR}/nvinfer-links)
set(soname libingot_nvinfer.so.${INGOT_NVINFER_SOVERSION})
file(MAKE_DIRECTORY ${links})
foreach(name libnvinfer.so libnvinfer_plugin.so libnvonnxparser.so libnvparsers.so ${soname})
  file(CREATE_LINK ../../${soname} ${links}/${name} SYMBOLIC)
endforeach()
if(NOT SKBUILD)  # A wheel cannot hold links.
  install(DIRECTORY ${links}/ DESTINATION lib/ingot/nvinfer COMPONENT development)
endif()

# The Python package, where it is built, goes into a wheel instead.
foreach(component runtime cli compat development)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ingot ${component} /)
endforeach()
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Ingot project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiles ONNX models into tuned engines for NVIDIA GPUs and CPUs")
set(CPACK_PACKAGE_DESCRIPTION "The ingot command, the C++ library and its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
