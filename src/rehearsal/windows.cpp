#include "rehearsal/windows.h"

#include "base/shape.h"
#include "rehearsal/swatch.h"

namespace ingot::rehearsal {

op::Reindex sampled_windows(const op::Conv& conv, const ConvShapes& shapes, const Sizes& sizes) {
  constexpr int64_t fewest_pixels_with_corner = 9;
  const auto& [input, result, counts, window, tiled] = shapes;
  op::Reindex windows = {identity_position(to_dims(tiled))};
  Position sampled = windows.source;
  for (size_t axis = 0; axis < window.size(); ++axis) sampled[axis + 1] = floor_div(sampled[axis + 1], window[axis]);
  const Position pixel = at_position(sampled_position(result, counts), sampled);
  windows.source[0] = pixel[0];
  // Among a few pixels, those at the border would count for too much, and the signal would fade layer by layer. So
  // windows wrap around, but for the one in the corner.
  Expr from_corner = element_count({counts.begin(), counts.end() - 1}) < fewest_pixels_with_corner ? 1 : 0;
  for (size_t axis = 0; axis <= window.size(); ++axis) from_corner = from_corner + sampled[axis];
  for (size_t axis = 0; axis < window.size(); ++axis) {
    Expr& at = windows.source[axis + 1];
    const Expr shift = mod(at, window[axis]) * conv.dilations[axis] - evaluate(conv.pads_begin[axis], sizes);
    if (conv.transposed) {
      windows.guards.push_back(-mod(pixel[axis + 1] - shift, conv.strides[axis]));
      at = floor_div(pixel[axis + 1] - shift, conv.strides[axis]);
    } else {
      at = pixel[axis + 1] * conv.strides[axis] + shift;
    }
    const int64_t size = input[axis + 1];
    const bool wraps = counts[axis + 1] < result[axis + 1] && size > 0;
    const Expr slack = wraps ? from_corner * any_size.max : 0;
    windows.guards.insert(windows.guards.end(), {at + slack, size - 1 - at + slack});
    if (wraps) at = mod(at, size);
  }
  return windows;
}

}  // namespace ingot::rehearsal
