if(NOT INGOT_HAS_CUDA)
  return()
endif()

# Each fake has a folder of its own, for INGOT_CUDA_LIBRARY_PATH, such as fake_cuda/driver.
function(ingot_fake_library name file version)
  add_library(ingot_fake_${name} SHARED ${ARGN})
  target_include_directories(ingot_fake_${name} SYSTEM PUBLIC ${INGOT_CUDA_INCLUDE_DIRS})
  target_include_directories(ingot_fake_${name} PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(ingot_fake_${name} PROPERTIES OUTPUT_NAME ${file} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_cuda/${name})
endfunction()

ingot_fake_library(driver cuda 1 devices.cpp kernels.cpp memory.cpp state.cpp streams.cpp)
target_link_libraries(ingot_fake_driver PRIVATE ingot_cuda_host)
target_link_options(ingot_fake_driver PRIVATE LINKER:-z,defs LINKER:-Bsymbolic
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver_12_0.map)
set_target_properties(ingot_fake_driver PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/driver_12_0.map)

# It has no soname and no run path, so the driver that it needs is whichever the loader finds.
add_library(ingot_driver_spy MODULE spy.cpp)
target_link_libraries(ingot_driver_spy PRIVATE ingot_fake_driver ${CMAKE_DL_LIBS})
target_link_options(ingot_driver_spy PRIVATE LINKER:--no-as-needed LINKER:-Bsymbolic)
set_target_properties(ingot_driver_spy PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 SKIP_BUILD_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_cuda/spy)

find_file(cuda_header cuda.h PATHS ${INGOT_CUDA_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
file(STRINGS ${cuda_header} cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX REPLACE "[^0-9]*([0-9]+)[0-9][0-9][0-9]$" "\\1" cuda_major "${cuda_version}")
ingot_fake_library(nvrtc nvrtc ${cuda_major} nvrtc.cpp)
ingot_fake_library(cudnn cudnn 9 cudnn.cpp)
ingot_fake_library(refusing_cudnn cudnn 9 refusing_cudnn.cpp)
