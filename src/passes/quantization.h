#pragma once

#include <ingot/options.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace ingot::passes {

inline bool is_quantized(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

/// How many times larger than on the samples a value in float16 may get.
constexpr double range_headroom = 4;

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
  std::map<std::string, Channels> input_channels = {};
  std::map<std::string, Channels> result_channels = {};
  /// The layers not to quantise, each with the reason.
  std::map<std::string, std::string> float_layers = {};
  /// The nodes not to run or store in 16 bits.
  std::set<std::string> fp32_nodes = {};
  /// For the plan that takes over after an overflow: nothing is in 16 bits.
  bool avoids_half = false;
  bool has_fp8 = false;
  /// Hears why a layer stays in higher precision.
  std::function<void(const Origin&, const std::string&)> explain = {};
  /// If set, nodes compute in FP32 and only round as their precision would, each when its element of the new input
  /// `switches_input` is true. It is told those nodes, in order.
  std::function<void(const Origin&)> simulate = {};

  static constexpr const char* switches_input = "ingot.switches";
};

}  // namespace ingot::passes
