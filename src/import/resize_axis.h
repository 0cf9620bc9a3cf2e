#pragma once

#include "import/array/array.h"
#include "import/array/symbolic_element.h"

namespace ingot::frontend {

/// The attributes of a Resize, under ONNX's names.
struct ResizeMethod {
  std::string_view mode;
  std::string_view transformation;
  std::string_view nearest_mode;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_a = -0.75;
};

/// What becomes of one axis.
struct ResizedAxis {
  int axis = 0;
  Expr length;
  /// Output over input. With an exact scale, sampling is index arithmetic and needs no Gather.
  std::optional<Ratio> exact_scale = {};
  Array scale = {};  ///< A float64 scalar, where there is no exact one.
  /// Float64 scalars, for tf_crop_and_resize.
  Array crop_start = {};
  Array crop_end = {};
};

/// `x` must be float32 or float64 unless the mode is nearest.
Array resize_axis(const Array& x, const ResizedAxis& target, const ResizeMethod& method);
/// Where a crop reaches outside its input, whose axis has `extent` elements: [length].
Array is_extrapolated(const ResizedAxis& target, const Expr& extent);

}  // namespace ingot::frontend
