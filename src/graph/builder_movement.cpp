// The builder's nodes that move elements.

#include <algorithm>

#include "graph/builder_state.h"
#include "graph/indexing.h"
#include "graph/inspect.h"

namespace ingot {
namespace {

bool is_surely_empty(const Dims& shape) {
  return std::ranges::any_of(shape, [](const Expr& size) { return size == 0; });
}

/// Puts the map in canonical form. Returns false if no element is read at all.
bool canonicalize(op::Reindex& how, const Type& input) {
  if (is_surely_empty(input.shape)) return false;
  std::erase_if(how.guards, proves_non_negative);
  if (std::ranges::any_of(how.guards, [](const Expr& guard) { return proves_less(guard, 0); })) return false;
  std::ranges::sort(how.guards, FormLess());
  how.guards.erase(std::unique(how.guards.begin(), how.guards.end()), how.guards.end());
  how.fill = how.guards.empty() ? Scalar() : how.fill.as(input.element);
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    if (input.shape[axis] == 1) how.source[axis] = 0;
  }
  return true;
}

}  // namespace

Value Builder::reindex(Value x, Dims shape, op::Reindex how) {
  ensure(std::ssize(how.source) == x.rank(), "a Reindex has one coordinate for each axis of its input");
  Type type = {x.element(), std::move(shape)};
  if (is_surely_empty(type.shape)) return type == x.type() ? x : full(type, 0);
  while (true) {
    if (!canonicalize(how, x.type())) return full(type, how.fill);
    if (how.guards.empty() && type == x.type() && how.source == identity_position(type.shape)) return x;
    const auto* inner = x.as<op::Reindex>();
    std::optional<op::Reindex> both = inner != nullptr ? compose(*inner, how) : std::nullopt;
    if (!both) break;
    how = std::move(*both);
    x = x.input(0);
  }
  if (const auto* inner = x.as<op::Iota>(); inner != nullptr && how.guards.empty()) {
    const Expr value = at_position(inner->value, how.source);
    if (atom_count({&value, 1}, most_composed_atoms) <= most_composed_atoms) return iota(std::move(type), value);
  }
  return state_->add(std::move(how), {x}, std::move(type));
}

Value Builder::reshape(Value x, Dims shape) {
  if (x.shape() == shape) return x;
  const Expr before = product(x.shape());
  const Expr after = product(shape);
  if (before.is_constant() && after.is_constant() && before != after) {
    state_->fail_validation("cannot reshape {} to {}: the element counts differ", shape_text(x.shape()),
                            shape_text(shape));
  }
  if (before == 0 || after == 0) return full({x.element(), std::move(shape)}, 0);
  if (is_reshape(x)) x = x.input(0);  // Exact, whereas composing would rely on the simplifier.
  Position source = reshape_source(x.shape(), shape);
  return reindex(x, std::move(shape), {std::move(source)});
}

Value Builder::transpose(Value x, const Axes& order) {
  if (std::ssize(order) != x.rank() || state_->sorted_axes(x, order).size() != order.size()) {
    state_->fail_validation("a transpose of {} must name each of its axes once", to_string(x.type()));
  }
  Dims shape;
  Position source(order.size());
  for (const int axis : order) {
    source[axis] = Expr::index(static_cast<int>(shape.size()), x.shape()[axis]);
    shape.push_back(x.shape()[axis]);
  }
  return reindex(x, std::move(shape), {std::move(source)});
}

Value Builder::broadcast(Value x, Dims shape) {
  if (x.shape() == shape) return x;
  const int added = static_cast<int>(shape.size()) - x.rank();
  const auto refuse = [&] {
    state_->fail_validation("cannot broadcast {} to {}", shape_text(x.shape()), shape_text(shape));
  };
  if (added < 0) refuse();
  Position source;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr& size = x.shape()[axis];
    const Expr& target = shape[added + axis];
    if (size != 1 && size.is_constant() && target.is_constant() && size != target) refuse();
    source.push_back(size == 1 ? Expr(0) : Expr::index(added + axis, target));
  }
  return reindex(x, std::move(shape), {std::move(source)});
}

Value Builder::slice(Value x, int axis, const Expr& start, const Expr& count, int64_t step) {
  state_->expect_axis(x, axis);
  Dims shape = x.shape();
  shape[axis] = count;
  Position source = identity_position(shape);
  source[axis] = start + source[axis] * step;
  return reindex(x, std::move(shape), {std::move(source)});
}

Value Builder::concat(Values parts, int axis) {
  if (parts.empty()) state_->fail_validation("there is nothing to join");
  const Value first = parts[0];
  state_->expect_axis(first, axis);
  Type type = first.type();
  type.shape[axis] = 0;
  for (const Value part : parts) {
    state_->expect_element(part, first.element(), "each part");
    state_->expect_rank(part, first.rank(), "each part");
    for (int other = 0; other < first.rank(); ++other) {
      Expr& size = type.shape[other];
      size = other == axis ? size + part.shape()[axis]
                           : common_size(*this, size, part.shape()[other], "the parts differ in size", first, part);
    }
  }
  std::erase_if(parts, [&](Value part) { return part.shape()[axis] == 0; });
  if (parts.empty()) return full(type, 0);
  for (Value& part : parts) {
    Dims shape = type.shape;
    shape[axis] = part.shape()[axis];
    part = with_equal_shape(*this, part, shape);
  }
  return parts.size() == 1 ? parts[0] : state_->add(op::Concat{axis}, std::move(parts), std::move(type));
}

Value Builder::gather(Value data, Values subscripts, Position source) {
  ensure(!subscripts.empty() && std::ssize(source) == data.rank(), "a Gather has subscripts and a whole position");
  for (const Value subscript : subscripts) state_->expect_element(subscript, DataType::int64, "a subscript");
  Type type = {data.element(), unify_shapes(*this, subscripts)};
  subscripts.insert(subscripts.begin(), data);
  return state_->add(op::Gather{std::move(source)}, std::move(subscripts), std::move(type));
}

Value Builder::scatter(Value data, Value updates, Values subscripts, op::Scatter how) {
  ensure(std::ssize(how.target) == data.rank(), "a Scatter has one coordinate for each axis of its data");
  state_->expect_element(updates, data.element(), "the updates");
  if (how.combine) state_->expect_reducible(data, *how.combine);
  for (const Value subscript : subscripts) state_->expect_element(subscript, DataType::int64, "a subscript");
  Values inputs = std::move(subscripts);
  inputs.insert(inputs.begin(), updates);
  const Dims shape = unify_shapes(*this, inputs);
  if (shape != updates.shape()) how.target = at_position(how.target, identity_position(shape));
  inputs.insert(inputs.begin(), data);
  return state_->add(std::move(how), std::move(inputs), data.type());
}

}  // namespace ingot
