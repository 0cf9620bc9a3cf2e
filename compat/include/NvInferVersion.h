#pragma once

// INGOT_TENSORRT names the release of TensorRT that the program was written for: 7 (also for 4 to 6), 8, 10 or 11.
// Ingot compiles itself with INGOT_NVINFER_ALL, which declares what any release has.
#ifndef INGOT_TENSORRT
#define INGOT_TENSORRT 10
#endif

#define NV_TENSORRT_MAJOR INGOT_TENSORRT
#if INGOT_TENSORRT == 7
#define NV_TENSORRT_MINOR 2
#define NV_TENSORRT_PATCH 3
#elif INGOT_TENSORRT == 8
#define NV_TENSORRT_MINOR 6
#define NV_TENSORRT_PATCH 1
#elif INGOT_TENSORRT == 10 || INGOT_TENSORRT == 11
#define NV_TENSORRT_MINOR 0
#define NV_TENSORRT_PATCH 0
#else
#error "INGOT_TENSORRT must be 7 (also for releases 4 to 6), 8, 10 or 11"
#endif
#define NV_TENSORRT_BUILD 0
#define NV_TENSORRT_SONAME_MAJOR NV_TENSORRT_MAJOR
#define NV_TENSORRT_SONAME_MINOR NV_TENSORRT_MINOR
#define NV_TENSORRT_SONAME_PATCH NV_TENSORRT_PATCH

#define NV_TENSORRT_VERSION_INT(major, minor, patch) \
  ((major) * (INGOT_TENSORRT < 10 ? 1000L : 10000L) + (minor) * 100L + (patch))
#define NV_TENSORRT_VERSION NV_TENSORRT_VERSION_INT(NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH)

/// Tells Ingot's layer from TensorRT itself.
#define INGOT_NVINFER 1

#ifdef INGOT_NVINFER_ALL
#define INGOT_SINCE(release) 1
#define INGOT_UNTIL(release) 1
#else
#define INGOT_SINCE(release) (INGOT_TENSORRT >= (release))
#define INGOT_UNTIL(release) (INGOT_TENSORRT <= (release))
#endif
