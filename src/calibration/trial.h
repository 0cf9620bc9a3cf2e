#pragma once

#include <ingot/network.h>
#include <ingot/options.h>

#include "graph/graph.h"
#include "network/model.h"

namespace ingot::calibration {

/// Tensors by name.
using Sample = std::map<std::string, Tensor>;

/// An untuned engine, made only to be measured.
struct Trial {
  std::vector<TensorInfo> inputs;
  std::function<Sample(const Sample&)> run;
  /// Of a run on the device, once it is warm.
  std::function<double(const Sample&)> time_ms;
};

/// See `passes::Quantization::simulate`.
using Simulate = std::function<void(const Origin&)>;

/// Builds on the device of the engine to come.
using TrialBuilder = std::function<Trial(const onnx::Model&, const BuildOptions&, const Simulate&)>;

}  // namespace ingot::calibration
