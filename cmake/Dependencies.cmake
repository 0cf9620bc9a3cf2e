# Finds the libraries that Ingot is built with. None is vendored.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(FLATC flatc REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

# The CUDA back end needs NVIDIA's headers only, which serve any processor: it opens the libraries at run time.
set(INGOT_CUDA_ROOTS "$ENV{CUDA_HOME};/usr/local/cuda;/usr"
    CACHE STRING "Where to look for CUDA and cuDNN: toolkits, or folders of NVIDIA's wheels")
set(INGOT_CUDA_INCLUDE_DIRS "")
set(INGOT_HAS_CUDA ON)
foreach(header cuda.h cuda_runtime_api.h crt/host_defines.h nvrtc.h cublasLt.h cudnn.h)
  unset(folder)
  find_path(folder ${header} PATHS ${INGOT_CUDA_ROOTS} PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE}
            NO_DEFAULT_PATH NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  if(folder)
    list(APPEND INGOT_CUDA_INCLUDE_DIRS ${folder})
  else()
    message(STATUS "No ${header}: building without the CUDA back end")
    set(INGOT_HAS_CUDA OFF)
    break()
  endif()
endforeach()
# CUDA 12's wheels spread the headers that those include over further folders.
foreach(root ${INGOT_CUDA_ROOTS})
  if(EXISTS ${root}/include/nv/target)
    list(APPEND INGOT_CUDA_INCLUDE_DIRS ${root}/include)
  endif()
endforeach()
list(REMOVE_DUPLICATES INGOT_CUDA_INCLUDE_DIRS)
