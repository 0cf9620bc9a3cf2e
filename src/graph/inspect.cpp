#include "graph/inspect.h"

#include <algorithm>

#include "graph/indexing.h"

namespace ingot {
namespace {

constexpr int no_axis = -1;

/// Where a Reindex takes each axis of its input whole: the result's axis that it becomes, or `no_axis` for size 1.
std::optional<Axes> destinations(Value value) {
  const op::Reindex* reindex = as_unguarded(value);
  if (reindex == nullptr) return std::nullopt;
  const Dims& input = value.input(0).shape();
  Axes axes;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Atom* atom = reindex->source[axis].as_atom();
    if (input[axis] == 1) {
      axes.push_back(no_axis);
    } else if (atom != nullptr && atom->kind == Atom::Kind::index && value.shape()[atom->id] == input[axis] &&
               std::ranges::count(axes, atom->id) == 0) {
      axes.push_back(atom->id);
    } else {
      return std::nullopt;
    }
  }
  return axes;
}

}  // namespace

const op::Reindex* as_unguarded(Value value) {
  const auto* reindex = value.as<op::Reindex>();
  return reindex != nullptr && reindex->guards.empty() ? reindex : nullptr;
}

std::optional<Scalar> uniform_value(Value value) {
  std::optional<Scalar> fill;
  for (; value.as<op::Reindex>() != nullptr; value = value.input(0)) {
    const op::Reindex& reindex = *value.as<op::Reindex>();
    if (reindex.guards.empty()) continue;
    if (fill && *fill != reindex.fill) return std::nullopt;
    fill = reindex.fill;
  }
  const auto* constant = value.as<op::Constant>();
  if (constant == nullptr || constant->value.element_count() != 1) return std::nullopt;
  const Scalar element = element_at(constant->value, 0);
  return !fill || *fill == element ? std::optional(element) : std::nullopt;
}

std::optional<Axes> as_transpose(Value value) {
  const std::optional<Axes> axes = destinations(value);
  if (!axes || std::ssize(*axes) != value.rank()) return std::nullopt;
  Axes order(axes->size(), no_axis);
  for (int axis = 0; axis < value.rank(); ++axis) {
    if ((*axes)[axis] != no_axis) order[(*axes)[axis]] = axis;
  }
  // Axes of size 1 could go anywhere; they keep their order.
  for (int axis = 0; axis < value.rank(); ++axis) {
    if ((*axes)[axis] != no_axis) continue;
    const auto vacancy = std::ranges::find(order, no_axis);
    if (value.shape()[vacancy - order.begin()] != 1) return std::nullopt;
    *vacancy = axis;
  }
  return order;
}

bool is_reshape(Value value) {
  const op::Reindex* reindex = as_unguarded(value);
  if (reindex == nullptr) return false;
  const Dims& from = value.input(0).shape();
  const Dims& to = value.shape();
  if (product(from) != product(to)) return false;
  return flatten(reindex->source, from) == flatten(identity_position(to), to) ||
         reindex->source == reshape_source(from, to);
}

bool is_broadcast(Value value) {
  std::optional<Axes> axes = destinations(value);
  if (!axes) return false;
  std::erase(*axes, no_axis);
  return std::ranges::is_sorted(*axes);
}

std::vector<const Graph*> subgraphs_of(const Op& op) {
  if (const auto* branch = std::get_if<op::If>(&op)) return {branch->then_branch.get(), branch->else_branch.get()};
  if (const auto* loop = std::get_if<op::Loop>(&op)) return {loop->body.get()};
  return {};
}

Axes inverse_order(const Axes& order) {
  Axes inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = static_cast<int>(axis);
  return inverse;
}

}  // namespace ingot
