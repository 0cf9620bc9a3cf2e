#pragma once

#include <ingot/options.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace ingot::passes {

inline bool is_quantized(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

/// Of each channel of a tensor. Both are empty where calibration did not measure them.
struct Channels {
  std::vector<float> bounds = {};  ///< Magnitudes that other data should stay within, too.
  std::vector<float> means = {};

  bool operator==(const Channels&) const = default;
};

/// What calibration knows, and what the device can do. A layer goes by its ONNX node, as an `Origin` labels it.
struct Quantization {
  /// The largest magnitude to keep, of each layer's input and of each node's result.
  std::map<std::string, float> input_ranges = {};
  std::map<std::string, float> result_ranges = {};
  /// The same, of the model's inputs, by name.
  std::map<std::string, float> model_input_ranges = {};
  std::map<std::string, Channels> input_channels = {};
  std::map<std::string, Channels> result_channels = {};
  /// The layers not to quantise, each with the reason.
  std::map<std::string, std::string> float_layers = {};
  bool has_fp8 = false;
  /// Hears why a layer stays in higher precision.
  std::function<void(const Origin&, const std::string&)> explain = {};
  /// If set, layers only round as if they were quantised, each when its element of the new input `switches_input` is
  /// true. It is told those layers, in order.
  std::function<void(const Origin&)> simulate = {};

  static constexpr const char* switches_input = "ingot.switches";
};

}  // namespace ingot::passes
