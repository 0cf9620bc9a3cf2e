#pragma once

#include "import/node_context.h"

namespace ingot::frontend {

/// A window sliding over the spatial axes, as convolutions and pools describe it.
struct Window {
  Dims kernel;
  Shape strides;
  Shape dilations;
  Dims pads_begin;
  Dims pads_end;

  int rank() const { return static_cast<int>(kernel.size()); }
  /// From the first tap to the last.
  Expr span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// The sizes after batch and channel.
Dims spatial_dims(const Array& x);

/// From the node's strides, dilations and explicit pads.
Window read_window(const NodeContext& node, Dims kernel);
/// The same over `space`, with `auto_pad` resolved.
Window read_window(const NodeContext& node, Dims kernel, const Dims& space);
/// The output size along each axis of `space`.
Dims window_output_sizes(Emitter& emitter, const Window& window, const Dims& space, bool ceil_mode = false);

/// ONNX's Conv, channels first. The bias may be absent.
Array convolve(const Array& x, const Array& weights, const Array& bias, const Window& window, int64_t groups,
               bool transposed = false);

}  // namespace ingot::frontend
