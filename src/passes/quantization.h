#pragma once

#include <ingot/options.h>

#include <functional>
#include <map>
#include <string>

#include "graph/graph.h"

namespace ingot::passes {

inline bool is_quantized(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

/// What calibration knows, and what the device can do. A layer goes by its ONNX node, as an `Origin` labels it.
struct Quantization {
  /// The largest magnitude to keep, of each layer's input and of each node's result.
  std::map<std::string, float> input_ranges = {};
  std::map<std::string, float> result_ranges = {};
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
