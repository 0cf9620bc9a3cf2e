#pragma once

#include <ingot/network.h>

namespace yolo {

/// What the activations and the upsamplings are made of.
enum class Operators {
  plugins,
  function,  ///< The activation is an ONNX function, and the upsampling still a plugin.
  built_in,
};

struct Design {
  std::string weights;    ///< A Darknet file. Empty: random weights.
  bool is_small = false;  ///< An eighth as wide, and with one block in each stage.
  Operators operators = Operators::plugins;

  int64_t image_side() const { return is_small ? 64 : 416; }
};

/// From "input" [batch, 3, side, side] to the raw detections "coarse", "middle" and "fine".
ingot::Network make_network(const Design& design);

}  // namespace yolo
