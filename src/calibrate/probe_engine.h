#pragma once

#include "engine/execution_context.h"

namespace ingot::calibration {

/// A model, and how its probe engines are built.
struct ProbeSetup {
  const onnx::Model& model;
  BuildOptions options;
  std::shared_ptr<DeviceHandle> device;
  const Reporter& reporter;
  /// On such data a loop may never end, so each run has a deadline.
  bool has_generated_inputs = false;
  Ranges ranges = {};
};

/// An untuned engine on the build's device, made only to be measured.
class ProbeEngine {
 public:
  explicit ProbeEngine(const ProbeSetup& setup, Compiled::Purpose purpose = Compiled::Purpose::engine);
  /// The model in FP32, with outputs of the model's own types.
  static ProbeEngine exact(ProbeSetup setup);

  const Compiled& compiled() const { return *compiled_; }
  const std::vector<TensorInfo>& inputs() const { return compiled_->inputs(); }
  /// Nothing if float16 overflows.
  std::optional<Tensors> run(const Tensors& inputs);
  /// Of a run on the device, once it is warm.
  double time_ms(const Tensors& inputs);

 private:
  std::shared_ptr<const Compiled> compiled_;
  std::unique_ptr<ExecutionContext> runner_;
  bool limits_loops_ = false;
};

}  // namespace ingot::calibration
