#pragma once

#include <mutex>

#include "integrations/common/output_shapes.h"
#include "integrations/onnxruntime/ort_api.h"

namespace ingot::ort {

/// Runs an engine as one fused node, on ONNX Runtime's own tensors. Several threads may do so at once.
class Kernel : public OrtNodeComputeInfo {
 public:
  /// The engine's outputs are the node's, in order.
  Kernel(const Engine& engine, const Ort::ConstNode& node, const ContextOptions& options);

 private:
  struct Runner {
    Context context;
    integration::OutputShapes output_shapes;
    std::vector<Shape> input_shapes;
  };

  void compute(Ort::KernelContext call);
  void run(Runner& runner, Ort::KernelContext call) const;
  std::unique_ptr<Runner> make_runner() const;

  Engine engine_;
  ContextOptions options_;
  std::vector<size_t> positions_;  ///< Of each of the engine's inputs, among the node's.

  std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace ingot::ort
