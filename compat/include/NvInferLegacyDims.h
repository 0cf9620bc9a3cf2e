#pragma once

#include <cstdint>

#include "NvInferVersion.h"

namespace nvinfer1 {

/// A size is -1 where it is not known, and `nbDims` is -1 after an error. The library itself knows no other kind.
class Dims64 {
 public:
  static constexpr int32_t MAX_DIMS = 8;

  int32_t nbDims;
  int64_t d[MAX_DIMS];
};

#if INGOT_TENSORRT >= 10
using Dims = Dims64;
#else
#if INGOT_TENSORRT == 7
enum class DimensionType : int32_t { kSPATIAL, kCHANNEL, kINDEX, kSEQUENCE };
#endif

class Dims32 {
 public:
  static constexpr int32_t MAX_DIMS = 8;

  int32_t nbDims;
  int32_t d[MAX_DIMS];
#if INGOT_TENSORRT == 7
  DimensionType type[MAX_DIMS];  ///< Never read.
#endif

  operator Dims64() const noexcept {
    Dims64 wide = {nbDims, {}};
    for (int32_t axis = 0; axis < nbDims && axis < MAX_DIMS; ++axis) wide.d[axis] = d[axis];
    return wide;
  }
};

using Dims = Dims32;
#endif

namespace detail {

#if INGOT_TENSORRT >= 10
using Extent = int64_t;
#else
using Extent = int32_t;
#endif

/// In this release's width; invalid if a size does not fit.
static inline Dims narrow(const Dims64& wide) noexcept {
  Dims dims = Dims();
  dims.nbDims = wide.nbDims;
  for (int32_t axis = 0; axis < wide.nbDims; ++axis) {
    dims.d[axis] = static_cast<Extent>(wide.d[axis]);
    if (dims.d[axis] != wide.d[axis]) dims.nbDims = -1;
  }
  return dims;
}

}  // namespace detail

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(detail::Extent d0, detail::Extent d1) : Dims(detail::narrow({2, {d0, d1}})) {}
};

class Dims3 : public Dims {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(detail::Extent d0, detail::Extent d1, detail::Extent d2) : Dims(detail::narrow({3, {d0, d1, d2}})) {}
};

class Dims4 : public Dims {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(detail::Extent d0, detail::Extent d1, detail::Extent d2, detail::Extent d3)
      : Dims(detail::narrow({4, {d0, d1, d2, d3}})) {}
};

#define INGOT_AXIS(name, axis)  \
  detail::Extent& name() {      \
    return d[axis];             \
  }                             \
  detail::Extent name() const { \
    return d[axis];             \
  }

class DimsHW : public Dims2 {
 public:
  using Dims2::Dims2;
  INGOT_AXIS(h, 0)
  INGOT_AXIS(w, 1)
};

#if INGOT_TENSORRT == 7
class DimsCHW : public Dims3 {
 public:
  using Dims3::Dims3;
  INGOT_AXIS(c, 0)
  INGOT_AXIS(h, 1)
  INGOT_AXIS(w, 2)
};

class DimsNCHW : public Dims4 {
 public:
  using Dims4::Dims4;
  INGOT_AXIS(n, 0)
  INGOT_AXIS(c, 1)
  INGOT_AXIS(h, 2)
  INGOT_AXIS(w, 3)
};
#endif

#undef INGOT_AXIS

}  // namespace nvinfer1
