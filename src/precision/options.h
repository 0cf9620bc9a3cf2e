#pragma once

#include <ingot/options.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/reporter.h"
#include "graph/graph.h"

// What the passes are told of a build, and what they report. A node goes by its label in an `Origin`.

namespace ingot::passes {

inline bool is_quantized(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

/// A value may grow to this multiple of its calibrated amax and still fit in fp16.
constexpr double range_headroom = 4;

/// Of each channel of a tensor. Both are empty where calibration did not measure them.
struct ChannelStatistics {
  std::vector<float> bounds = {};  ///< Magnitudes that other data should stay within, too.
  std::vector<float> means = {};

  bool operator==(const ChannelStatistics&) const = default;
};

/// What decides the precision of each node.
struct LayerSettings {
  /// The largest magnitude to keep, of each layer's input and of each node's result.
  std::map<std::string, float> input_ranges = {};
  std::map<std::string, float> result_ranges = {};
  std::map<std::string, ChannelStatistics> input_channels = {};
  std::map<std::string, ChannelStatistics> result_channels = {};
  /// The layers not to quantise, each with the reason.
  std::map<std::string, std::string> float_layers = {};
  /// The nodes not to run or store in 16 bits.
  std::set<std::string> fp32_nodes = {};
  /// For the plan that takes over after an overflow: nothing is in 16 bits.
  bool avoids_half = false;
  bool has_fp8 = false;
  /// Nodes compute in FP32 and only round as their precision would, each when its element of a new boolean input,
  /// `switches_input`, is true. One engine can then measure the error of each node.
  bool simulates = false;
};

constexpr const char* switches_input = "ingot.switches";

struct Options {
  Device::Kind device = Device::Kind::cpu;
  Precision precision = Precision::fp32;
  Reporter reporter = {};
  /// For debugging: is handed the graph after each pass that runs.
  std::function<void(std::string_view pass, Graph& graph)> after_pass = {};
  LayerSettings layers = {};
  Weights weights = Weights::as_given;
  /// The result is also to go through `fuse_all_linear`, which needs the two halves of a gate as they are.
  bool is_for_decoding = false;
};

/// What the passes decided about precision.
struct PrecisionLog {
  /// Why a layer is not quantised, and why it does not run in 16 bits.
  std::map<std::string, std::string> unquantized;
  std::map<std::string, std::string> fp32;
  bool stores_half = false;  ///< Whether any float32 value went to 16 bits.
  /// In a simulation, the node that each element of `switches_input` belongs to.
  std::vector<std::string> switches;
};

/// The label that stands for a node: that of the first ONNX node that it came from, or none.
inline std::string label_of(const Origin& origin) {
  return origin.nodes().empty() ? "" : origin.nodes().front();
}

}  // namespace ingot::passes
