#pragma once

#include "compile/optimize.h"
#include "import/import.h"
#include "lower/lower.h"
#include "runtime/session.h"
#include "verify/difference.h"

namespace ingot::verification {

using NamedTensors = std::map<std::string, Tensor>;

/// An engine, and how it was made.
struct BuildUnderTest {
  std::shared_ptr<const Executable> engine;
  Backend& backend;
  ImportOptions import = {};
  passes::Options passes = {};
  std::function<Program(const Graph&, Device::Kind)> lower = ingot::lower;
};

/// A model, its inputs and its expected outputs.
struct Case {
  onnx::Model model;
  NamedTensors inputs;
  std::vector<Tensor> expected = {};
};

/// A case's model as a graph, with the tensors for the graph's inputs.
struct ImportedCase {
  Imported imported;
  std::vector<Tensor> inputs;
};

/// Imports, optimises and builds any model, such as a part of the subject's, with the subject's options.
class Rebuilder {
 public:
  /// Sees a graph after a pass, and the tensors for its inputs.
  using Observer = std::function<void(std::string_view pass, const Graph&, std::span<const Tensor> inputs)>;

  explicit Rebuilder(BuildUnderTest subject);

  const BuildUnderTest& subject() const { return subject_; }

  ImportedCase import(const Case& given) const;
  /// Runs the passes, and calls `observe` after each.
  void watch_passes(const Case& given, const Observer& observe) const;
  /// A step that the subject's engine also has gets the same tactic and code. Nothing is timed.
  std::shared_ptr<const Executable> build(const Case& given) const;

  /// Whether the passes quantise with calibrated scales, as opposed to the model's own Q/DQ nodes.
  bool is_calibrated() const;
  /// Whether there are calibrated ranges. An fp16 build from samples has them too.
  bool has_ranges() const;
  /// The oracle's outputs: for the model itself, or else for the first graph that has the calibrated scales.
  std::vector<Tensor> oracle(const Case& given) const;

 private:
  BuildUnderTest subject_;
  std::map<std::string, const Step*> steps_by_key_;
};

/// The pass that puts calibrated scales into the graph.
constexpr std::string_view quantizing_pass = "quantize_layers";

/// The sizes that the inputs of a main graph bind.
Sizes sizes_of_inputs(const Graph& graph, std::span<const Tensor> inputs);

std::vector<Tensor> run(std::shared_ptr<const Executable> executable, const NamedTensors& inputs,
                        Interceptor interceptor = {});

}  // namespace ingot::verification
