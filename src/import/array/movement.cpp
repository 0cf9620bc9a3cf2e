#include <algorithm>
#include <numeric>

#include "import/array/emitter.h"

namespace ingot::frontend {

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail_validation("there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes normalize_axes(const Shape& axes, int rank) {
  Axes normal;
  for (const int64_t axis : axes) {
    if (std::ranges::count(normal, normalize_axis(axis, rank)) > 0) fail_validation("axis {} is named twice", axis);
    normal.push_back(normalize_axis(axis, rank));
  }
  return normal;
}

Axes axis_range(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dims dims_between(const Dims& dims, int first, int end) {
  if (first < 0 || first > end || end > std::ssize(dims)) fail_validation("{} has too few axes", shape_text(dims));
  return {dims.begin() + first, dims.begin() + end};
}

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Dims with_dim(Dims dims, int axis, const Expr& size) {
  dims[normalize_axis(axis, static_cast<int>(dims.size()))] = size;
  return dims;
}

const Expr& Array::dim(int64_t axis) const {
  return shape()[normalize_axis(axis, rank())];
}

Array reindex(const Array& x, const Dims& shape, op::Reindex how) {
  std::erase_if(how.guards, proves_non_negative);
  how.fill = how.guards.empty() ? Scalar() : how.fill.as(x.type());
  return x.emitter().wrap(x.emitter().builder().reindex(x.value(), shape, std::move(how)));
}

Array reshape(const Array& x, const Dims& shape) {
  return x.shape() == shape ? x : x.emitter().wrap(x.emitter().builder().reshape(x.value(), shape));
}

Array flattened(const Array& x) {
  return reshape(x, {x.count()});
}

Array sole_element(const Array& x) {
  x.emitter().require_equal(x.count(), 1, "a single value is needed");
  return x.rank() == 0 ? x : reindex(x, {}, {Position(x.rank())});
}

Array unsqueeze(const Array& x, int64_t axis) {
  const int at = normalize_axis(axis, x.rank() + 1);
  Dims shape = x.shape();
  shape.insert(shape.begin() + at, 1);
  Position source = identity_position(shape);
  source.erase(source.begin() + at);
  return reindex(x, shape, {source});
}

Array squeeze(const Array& x, const Axes& axes) {
  Dims shape;
  Position source(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      x.emitter().require_equal(x.dim(axis), 1, "a squeezed axis must have size 1");
    } else {
      source[axis] = Expr::index(static_cast<int>(shape.size()), x.dim(axis));
      shape.push_back(x.dim(axis));
    }
  }
  return reindex(x, shape, {source});
}

Array placed_at(const Array& x, int first_axis, int rank) {
  if (first_axis < 0 || first_axis + x.rank() > rank) fail_validation("{} has too many axes", shape_text(x.shape()));
  Dims shape(rank, 1);
  std::ranges::copy(x.shape(), shape.begin() + first_axis);
  return reindex(x, shape, {identity_position(x.shape(), first_axis)});
}

Array transpose(const Array& x, const Axes& order) {
  if (std::ssize(order) != x.rank()) fail_validation("a tensor of rank {} is needed, not {}", order.size(), x.rank());
  return x.emitter().wrap(x.emitter().builder().transpose(x.value(), order));
}

Array move_axis(const Array& x, int64_t from, int64_t to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + normalize_axis(from, x.rank()));
  order.insert(order.begin() + normalize_axis(to, x.rank()), normalize_axis(from, x.rank()));
  return transpose(x, order);
}

Array slice(const Array& x, int64_t axis, const Expr& start, const Expr& count, int64_t step) {
  const int along = normalize_axis(axis, x.rank());
  const Dims shape = with_dim(x.shape(), along, count);
  if (count == 0) return x.emitter().full(x.type(), shape, 0);
  Position source = identity_position(shape);
  source[along] = start + source[along] * step;
  return reindex(x, shape, {source});
}

Array pick(const Array& x, int64_t axis, const Expr& index) {
  x.emitter().require_at_most(index + 1, x.dim(axis), "an axis is too short for an index");
  return squeeze(slice(x, axis, index, 1), {normalize_axis(axis, x.rank())});
}

Array flip(const Array& x, int64_t axis) {
  return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Array pad(const Array& x, int64_t axis, const Expr& before, const Expr& after, Scalar fill) {
  const int along = normalize_axis(axis, x.rank());
  const Dims shape = with_dim(x.shape(), along, before + x.dim(along) + after);
  x.emitter().require_at_most(0, shape[along], "negative padding cuts more than there is");
  if (x.dim(along) == 0) return x.emitter().full(x.type(), shape, fill);
  Position source = identity_position(shape);
  const Expr from = source[along] - before;
  source[along] = from;
  return reindex(x, shape, {source, {from, x.dim(along) - 1 - from}, fill});
}

Array concat(const Arrays& parts, int64_t axis) {
  if (parts.empty()) fail_validation("there is nothing to join");
  Emitter& emitter = parts[0].emitter();
  const int along = normalize_axis(axis, parts[0].rank());
  Dims shape = parts[0].shape();
  for (const Array& part : parts) {
    if (part.type() != parts[0].type()) {
      fail_validation("element types differ, {} and {}", to_string(parts[0].type()), to_string(part.type()));
    }
    if (part.rank() != parts[0].rank()) fail_validation("ranks differ");
    for (int other = 0; other < part.rank(); ++other) {
      if (other != along) shape[other] = emitter.require_equal(shape[other], part.dim(other), "other sizes differ");
    }
  }
  Values values;
  for (const Array& part : parts) {
    const Dims own = with_dim(shape, along, part.dim(along));
    if (own[along] != 0) values.push_back(reindex(part, own, {identity_position(own)}).value());
  }
  if (values.empty()) return parts[0];
  return emitter.wrap(values.size() == 1 ? values[0] : emitter.builder().concat(values, along));
}

Array stack(const Arrays& parts, int64_t axis) {
  Arrays slices;
  for (const Array& part : parts) slices.push_back(unsqueeze(part, axis));
  return concat(slices, axis);
}

Array split_axis(const Array& x, int64_t axis, const Expr& outer) {
  const int at = normalize_axis(axis, x.rank());
  if (proves_at_most(outer, 0)) fail_validation("an axis cannot be split into {} parts", to_string(outer));
  const Expr inner = exact_quotient(x.dim(at), outer).value_or(floor_div(x.dim(at), outer));
  x.emitter().require_equal(outer * inner, x.dim(at), "an axis does not divide evenly");
  Dims shape = with_dim(x.shape(), at, inner);
  shape.insert(shape.begin() + at, outer);
  Position source = identity_position(shape);
  source[at] = source[at] * inner + source[at + 1];
  source.erase(source.begin() + at + 1);
  return reindex(x, shape, {source});
}

Array merge_axes(const Array& x, int64_t axis) {
  const int at = normalize_axis(axis, x.rank());
  Dims shape = with_dim(x.shape(), at, x.dim(at) * x.dim(at + 1));
  shape.erase(shape.begin() + at + 1);
  return reshape(x, shape);
}

}  // namespace ingot::frontend
