#pragma once

#include "plan/archive/archive.h"

namespace ingot::worker {

/// A view at the typical sizes.
struct ConcreteView {
  DataType element = DataType::float32;
  Shape shape;
  Shape strides;
  int64_t span = 0;         ///< The elements from the view's first to its last.
  size_t misalignment = 0;  ///< Of the first, in bytes.

  int64_t offset_of(const Shape& position) const;
};

/// A step with random inputs. Each repeats a short random block, so the host knows every element of even a huge one.
struct TestProblem {
  /// A prime, so that no stride is likely to be a multiple of it.
  static constexpr int64_t period = 8191;
  /// The quantisation steps in a result of 1.
  static constexpr double steps_per_unit = 24;

  explicit TestProblem(LoneStep lone);

  /// Whether it is a MatMul, a Conv or an Attention. Their inputs are scaled to give results of about 1.
  bool is_heavy() const;
  double input_at(int input, int64_t offset) const { return values[input][offset % period]; }

  Step step;
  StepOptions options;
  std::vector<ConcreteView> inputs;
  std::vector<ConcreteView> outputs;
  std::vector<Tensor> blocks;
  std::vector<std::vector<double>> values;  ///< Of the blocks.
  std::vector<Tensor> fragment_inputs;      ///< By input: whole, for those that the step's fragment loads.
};

}  // namespace ingot::worker
