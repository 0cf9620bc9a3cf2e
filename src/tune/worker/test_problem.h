#pragma once

#include "plan/archive/archive.h"

namespace ingot::worker {

/// A view at the typical sizes.
struct Layout {
  DataType element = DataType::float32;
  Shape shape;
  Shape strides;
  int64_t span = 0;         ///< The elements from the view's first to its last.
  size_t misalignment = 0;  ///< Of the first, in bytes.

  int64_t offset_of(const Shape& position) const;
};

/// A step with made-up inputs. Each repeats a short random block, so the host knows every element of even a huge one.
struct Specimen {
  /// A prime, so that no stride is likely to be a multiple of it.
  static constexpr int64_t period = 8191;
  /// What a result of 1 comes to in 8 bits.
  static constexpr double steps_per_unit = 24;

  explicit Specimen(LoneStep lone);

  /// Whether it is a MatMul, a Conv or an Attention. Their inputs are scaled to give results of about 1.
  bool is_product() const;
  double input_at(int input, int64_t offset) const { return values[input][offset % period]; }

  Step step;
  StepOptions options;
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  std::vector<Tensor> blocks;
  std::vector<std::vector<double>> values;  ///< Of the blocks.
};

}  // namespace ingot::worker
