#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

/// The indices as an expression of their position, if they are a range, a size, or an evenly spaced constant.
std::optional<Expr> as_index_expr(const Array& indices) {
  Emitter& emitter = indices.emitter();
  if (indices.count() == 1) {
    const auto known = emitter.find_integers(indices);
    return known ? std::optional(known->front()) : std::nullopt;
  }
  if (const auto* iota = indices.value().as<op::Iota>()) return iota->value;
  const auto constant = emitter.find_constant(indices);
  if (!constant || constant->element_count() == 0) return std::nullopt;
  const auto at = [&](int64_t i) { return element_at(*constant, i).integer(); };
  for (int64_t i = 0; i < constant->element_count(); ++i) {
    if (at(i) < 0 || at(i) > any_size.max || (i >= 2 && at(i) - at(i - 1) != at(1) - at(0))) return std::nullopt;
  }
  return at(0) + flatten(identity_position(indices.shape()), indices.shape()) * (at(1) - at(0));
}

bool is_never_negative(const Array& indices) {
  if (const auto constant = indices.emitter().find_constant(indices)) {
    for (int64_t i = 0; i < constant->element_count(); ++i) {
      if (element_at(*constant, i).integer() < 0) return false;
    }
    return true;
  }
  const auto index = as_index_expr(indices);
  return index && proves_non_negative(*index);
}

Values subscript_values(const Arrays& subscripts, const Dims& shape) {
  Values values;
  for (const Array& subscript : subscripts) values.push_back(broadcast_to(subscript, shape).value());
  return values;
}

/// Where `indices` point along `axis`, and their own position along the others.
Position position_along(const Array& x, const Array& indices, int axis) {
  if (indices.rank() != x.rank()) fail_validation("the indices must have the rank of the data");
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x.emitter().require_at_most(indices.dim(other), x.dim(other), "the indices outreach the data");
  }
  return with_dim(identity_position(indices.shape()), axis, Expr::datum(0, x.dim(axis)));
}

/// A Reindex if `index` is known, and otherwise a Gather.
Array take_by(const Array& x, const Array& indices, const std::optional<Expr>& index, int axis) {
  const Dims before = dims_between(x.shape(), 0, axis), after = dims_between(x.shape(), axis + 1, x.rank());
  const Dims shape = joined(joined(before, indices.shape()), after);
  const Expr along =
      index ? at_position(*index, identity_position(indices.shape(), axis)) : Expr::datum(0, x.dim(axis));
  const Position source =
      joined(joined(identity_position(before), {along}), identity_position(after, axis + indices.rank()));
  if (index) return reindex(x, shape, {source});
  return gather(x, shape, {placed_at(indices, axis, std::ssize(shape))}, source);
}

}  // namespace

Array indices_along(const Array& x, int64_t axis) {
  return placed_at(x.emitter().arange(x.dim(axis)), normalize_axis(axis, x.rank()), x.rank());
}

Array wrapped(const Array& indices, const Expr& extent) {
  if (!is_integer(indices.type())) fail_validation("indices must be integers, not {}", to_string(indices.type()));
  const Array wide = cast(indices, DataType::int64);
  if (is_unsigned(indices.type()) || is_never_negative(indices)) return wide;
  return where(wide < 0, wide + extent, wide);
}

Array gather(const Array& data, const Dims& shape, const Arrays& subscripts, const Position& source) {
  Emitter& emitter = data.emitter();
  if (product(shape) == 0) return emitter.full(data.type(), shape, 0);
  return emitter.wrap(emitter.builder().gather(data.value(), subscript_values(subscripts, shape), source));
}

Array take(const Array& x, const Array& indices, int64_t axis) {
  const Expr& extent = x.dim(axis);
  auto index = as_index_expr(indices);
  if (index && !index->varies() && proves_less(0, indices.count())) {
    x.emitter().require_at_most(0, *index, "an index lies before the start of its axis");
    x.emitter().require_at_most(*index + 1, extent, "an axis is too short for an index");
  } else if (index && !(proves_non_negative(*index) && proves_less(*index, extent))) {
    index.reset();  // Only a Gather tests its subscripts.
  }
  return take_by(x, indices, index, normalize_axis(axis, x.rank()));
}

Array checked_lengths(const Array& lengths, const Expr& most) {
  return take(lengths.emitter().arange(most + 1), cast(lengths, DataType::int64), 0);
}

Array take_clamped(const Array& x, const Array& indices, int64_t axis) {
  x.emitter().require_at_most(min(indices.count(), 1), x.dim(axis), "an empty axis has no element to repeat");
  const Array inside = clamp(indices, 0, x.dim(axis) - 1);
  return take_by(x, inside, as_index_expr(inside), normalize_axis(axis, x.rank()));
}

Array take_along(const Array& x, const Array& indices, int64_t axis) {
  return gather(x, indices.shape(), {indices}, position_along(x, indices, normalize_axis(axis, x.rank())));
}

Array scatter(const Array& data, const Array& updates, const Arrays& subscripts, op::Scatter how) {
  if (updates.count() == 0) return data;
  Emitter& emitter = data.emitter();
  const Values values = subscript_values(subscripts, updates.shape());
  return emitter.wrap(emitter.builder().scatter(data.value(), updates.value(), values, std::move(how)));
}

Array put_along(const Array& data, const Array& indices, const Array& updates, int64_t axis,
                std::optional<Reduction> combine) {
  const Position target = position_along(data, indices, normalize_axis(axis, data.rank()));
  return scatter(data, conformed(updates, indices.shape(), "the updates must have the shape of the indices"), {indices},
                 {target, combine});
}

Array true_offsets(const Array& mask) {
  Emitter& emitter = mask.emitter();
  const Array flags = flattened(mask);
  const Array ones = cast(flags, DataType::int64);
  const Array total = sole_element(sum(ones, {0}));
  const Array earlier = cumulative(ones, {.exclusive = true});
  const Array offsets = emitter.arange(flags.count());
  // The false elements go after the true ones, so that the scatter has no collisions.
  const Array places = where(flags, earlier, total + offsets - earlier);
  const Array sorted = put_along(emitter.full(DataType::int64, flags.shape(), 0), places, offsets, 0);
  return slice(sorted, 0, 0, emitter.read_count(total, flags.count()));
}

}  // namespace ingot::frontend
