#include "passes/layout/memory_order.h"

#include <algorithm>
#include <cmath>

#include "expr/sizes.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// Large enough to survive a network's downsampling.
constexpr int64_t typical_size = 256;

void assume_sizes(std::span<const Expr> exprs, Sizes& sizes) {
  for (const Expr& e : exprs) {
    for_each_variable(e, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::size) sizes.set(atom.id, std::clamp(typical_size, atom.range.min, atom.range.max));
    });
  }
}

/// Measures strides by evaluating the source position, since they may have no closed form.
class OffsetProbe {
 public:
  OffsetProbe(Value value, const Position& source) : source_(source) {
    const Dims& input = value.input(0).shape();
    for (const Dims* exprs : {&source, &input, &value.shape()}) assume_sizes(*exprs, sizes_);
    input_shape_ = evaluate(input, sizes_);
    shape_ = evaluate(value.shape(), sizes_);
    for (size_t j = 1; j < value.node().inputs.size(); ++j) {
      subscripts_.push_back(ElementRef::of(value.node().inputs[j]).at_source());
    }
  }

  /// The first non-zero change of offset along `axis`. It may take several steps, as upsampling and clamping repeat
  /// elements.
  double stride_along(int axis) const {
    const double start = offset_at(axis, 0);
    for (int64_t index = 1; index < shape_[axis]; index *= 2) {
      const double distance = std::abs(offset_at(axis, index) - start);
      if (distance > 0) return distance;
    }
    return 0;
  }

 private:
  double offset_at(int axis, int64_t index) const {
    Shape indices(shape_.size());
    indices[axis] = index;
    Shape data;
    for (const ElementRef& subscript : subscripts_) data.push_back(subscript.varies_along(axis) ? index : 0);
    double offset = 0;
    for (size_t k = 0; k < source_.size(); ++k) {
      offset = offset * static_cast<double>(input_shape_[k]) +
               static_cast<double>(evaluate(source_[k], sizes_, indices, data));
    }
    return offset;
  }

  const Position& source_;
  Sizes sizes_;
  Shape input_shape_;
  Shape shape_;
  std::vector<ElementRef> subscripts_;
};

}  // namespace

std::vector<double> typical_strides(Value value) {
  std::vector<double> strides(value.rank());
  const auto* reindex = value.as<op::Reindex>();
  const auto* gather = value.as<op::Gather>();
  if (reindex == nullptr && gather == nullptr) {
    for (int axis = 0; axis < value.rank(); ++axis) strides[axis] = value.shape()[axis] == 1 ? 0 : value.rank() - axis;
    return strides;
  }
  const OffsetProbe probe(value, reindex != nullptr ? reindex->source : gather->source);
  for (int axis = 0; axis < value.rank(); ++axis) strides[axis] = probe.stride_along(axis);
  return strides;
}

Axes memory_order(const std::vector<double>& strides) {
  Axes moving;
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] > 0) moving.push_back(axis);
  }
  std::ranges::stable_sort(moving, [&](int a, int b) { return strides[a] > strides[b]; });
  Axes order;
  auto next = moving.begin();
  for (int axis = 0; axis < strides.size(); ++axis) order.push_back(strides[axis] > 0 ? *next++ : axis);
  return order;
}

}  // namespace ingot::passes
