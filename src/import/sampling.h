#pragma once

#include "import/window.h"

// Sampling at computed coordinates, which ONNX, TensorRT and mmdeploy each spell with attributes of their own.

namespace ingot::frontend {

/// The enumerators have PyTorch's numbers.
struct GridSampling {
  enum class Mode { linear, nearest, cubic };
  enum class Padding { zeros, border, reflection };

  Mode mode;
  Padding padding;
  bool align_corners;
};

/// `coordinates` has the rank of `x`.
Array grid_sample(const Array& x, const Array& coordinates, const GridSampling& how);

struct Deformation {
  Window window;
  Array offsets;
  Array mask;  ///< May be absent.
  int64_t groups;
  int64_t offset_groups;
};

/// The bias may be absent.
Array deform_conv(const Array& x, const Array& weights, const Array& bias, const Deformation& how);

struct RoiAlignment {
  enum class Pooling {
    average,
    max_of_terms,    ///< ONNX's and TensorRT's: of the four weighted neighbours of every sample.
    max_of_samples,  ///< MMCV's: of the interpolated samples.
  };

  Dims bins;
  float spatial_scale;
  int64_t sampling_ratio;
  bool half_pixel;
  Pooling pooling;
};

/// `regions` is [R, 4], and `images` gives the image of each.
Array roi_align(const Array& x, const Array& regions, const Array& images, const RoiAlignment& how);
/// `regions` is [R, 5], with the image first.
Array max_roi_pool(const Array& x, const Array& regions, const Dims& bins, float spatial_scale);

}  // namespace ingot::frontend
