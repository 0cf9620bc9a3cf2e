#pragma once

#include "graph/ops.h"

namespace ingot::rehearsal {

/// A tensor of which only some rows are known. Along an axis that is cut short, those stand for the others in turn.
class Swatch {
 public:
  Swatch() = default;
  /// The whole of a tensor.
  explicit Swatch(const Tensor& whole) : Swatch(whole, whole.shape()) {}
  /// `elements` are a sample of a tensor of that shape.
  Swatch(Tensor elements, Shape shape);

  const Shape& shape() const { return shape_; }
  bool is_moved() const { return into_known_.has_value(); }
  /// Whether that sample is just the known elements, and so costs nothing.
  bool holds(const Shape& counts) const { return !is_moved() && counts == known_.shape(); }
  /// All that its elements are drawn from.
  const Tensor& known() const { return known_; }

  /// Where each element lies among those.
  op::Reindex into_known() const;

  /// The same, drawn from other elements of the same shape.
  Swatch with_known(Tensor known) const;
  /// As a Reindex would make it, by a map that holds no sizes. Nothing is copied, unless this one is moved itself:
  /// then `rows` of it are.
  Swatch moved(const op::Reindex& reindex, Shape shape, int64_t rows) const;
  /// The elements at `sampled_position`.
  Tensor sample(const Shape& counts) const;

 private:
  Tensor known_;
  Shape shape_;
  std::optional<op::Reindex> into_known_;  // Unset until it is moved.
};

/// Unlike `element_count`, it cannot overflow.
double elements_in(const Shape& shape);

/// A prime, so that the columns of a sample do not line up with any folding of the axis.
constexpr int64_t most_columns = 32749;

/// How many positions to take along each axis, for about `rows` in all. The last stays whole, up to `most_columns`.
Shape sample_counts(const Shape& shape, int64_t rows);
/// Where each element of a sample lies. They are spread along each axis from end to end, and each is one that it will
/// stand for.
Position sampled_position(const Shape& shape, const Shape& counts);

}  // namespace ingot::rehearsal
