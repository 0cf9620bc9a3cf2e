#include "rehearsal/swatch.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/kinds.h"

namespace ingot::rehearsal {
namespace {

Position repeating(const Shape& period, const Shape& shape) {
  Position source = identity_position(to_dims(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (period[axis] < shape[axis]) source[axis] = mod(source[axis], period[axis]);
  }
  return source;
}

}  // namespace

Swatch::Swatch(Tensor elements, Shape shape) : known_(std::move(elements)), shape_(std::move(shape)) {}

op::Reindex Swatch::into_known() const {
  return into_known_ ? *into_known_ : op::Reindex{repeating(known_.shape(), shape_)};
}

Swatch Swatch::with_known(Tensor known) const {
  Swatch other = *this;
  other.known_ = std::move(known);
  return other;
}

Swatch Swatch::moved(const op::Reindex& reindex, Shape shape, int64_t rows) const {
  Swatch result(into_known_ ? sample(sample_counts(shape_, rows)) : known_, std::move(shape));
  result.into_known_ = reindex;
  result.into_known_->source = at_position(repeating(result.known_.shape(), shape_), reindex.source);
  return result;
}

Tensor Swatch::sample(const Shape& counts) const {
  if (holds(counts)) return known_;
  const op::Reindex map = into_known();
  const Position position = sampled_position(shape_, counts);
  const op::Reindex picks = {at_position(map.source, position), at_position(map.guards, position), map.fill};
  return reference::compute(picks, {{&known_, 1}, Sizes(), known_.type(), counts});
}

double elements_in(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

Shape sample_counts(const Shape& shape, int64_t rows) {
  Shape counts = shape;
  if (!shape.empty()) counts.back() = std::min(counts.back(), most_columns);
  if (shape.size() < 2) return counts;
  // Short axes leave their share to long ones. The first is a batch as a rule, and gets what is left.
  Axes inner(shape.size() - 2);
  std::iota(inner.begin(), inner.end(), 1);
  std::ranges::stable_sort(inner, {}, [&](int axis) { return shape[axis]; });
  for (size_t done = 0; done < inner.size(); ++done) {
    const double share = std::pow(static_cast<double>(rows), 1.0 / static_cast<double>(inner.size() - done));
    int64_t& count = counts[inner[done]];
    count = std::min<int64_t>(count, std::llround(share));
    rows = std::max<int64_t>(rows / std::max<int64_t>(count, 1), 1);
  }
  counts[0] = std::min(counts[0], rows);
  return counts;
}

Position sampled_position(const Shape& shape, const Shape& counts) {
  Position position = identity_position(to_dims(counts));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t count = counts[axis];
    if (count <= 1 || count == shape[axis]) continue;
    const Expr spread = position[axis] + floor_div(position[axis] * (shape[axis] / count), count) * count;
    const int64_t last = shape[axis] - 1;
    position[axis] = last % count == 0 ? spread : select(is_equal(position[axis], last % count), last, spread);
  }
  return position;
}

}  // namespace ingot::rehearsal
