#include "kernel/group.h"

#include <algorithm>

#include "graph/indexing.h"
#include "graph/inspect.h"
#include "kernel/cost.h"
#include "kernel/indexing.h"

namespace ingot::kernel {
namespace {

// Bounds on one kernel, which keep it quick to compile and its arguments and registers few.
constexpr int max_elements = 128;
constexpr int max_loads = 24;
constexpr int max_stores = 8;
constexpr int max_index_weight = 160;
/// A Reindex takes no instruction, so it has a higher limit. That saves copying a kernel's last operands.
constexpr int max_elements_with_movement = max_elements + 2 * max_loads;

bool has_no_elements(Value value) {
  return std::ranges::count(value.shape(), Expr(0)) > 0;
}

bool mentions_axis(const Position& position, int axis) {
  return std::ranges::any_of(position, [&](const Expr& e) { return uses_index(e, axis); });
}

bool depends_on_data(const ElementExpr& element) {
  return std::ranges::any_of(element.position, uses_data) || std::ranges::any_of(element.guards, uses_data);
}

int total_weight(const std::vector<Expr>& expressions) {
  return atom_count(expressions, max_index_weight);
}

}  // namespace

Group::Group(Value root) : extents_(root.shape()), is_column_(root.rank()) {
  add({root, identity_position(extents_)});
  if (elements_[0].kind == ElementExpr::Kind::loaded && is_generated(root.node())) expand(0);
}

Group::Group(Value concat, int first, int last, const Expr& start)
    : extents_(concat.shape()), is_column_(concat.rank()) {
  const int axis = concat.as<op::Concat>()->axis;
  extents_[axis] = 0;
  for (int part = first; part < last; ++part) extents_[axis] = extents_[axis] + concat.input(part).shape()[axis];

  ElementExpr root = {concat, identity_position(extents_), {}, ElementExpr::Kind::computed};
  root.position[axis] = root.position[axis] + start;
  elements_.push_back(root);
  expand_concat(root, first, last, start);
  elements_[0] = std::move(root);
}

double Group::evaluations(int element) const {
  return estimated_count(varies_in_row(elements_[element]) ? extents_ : extents_of(axes_where(false)));
}

void Group::find_columns(int statistic, const Expr& row_length) {
  if (has_columns() || depends_on_data(elements_[statistic])) return;

  // A statistic of a group of channels, say, is repeated along a part of an axis.
  Dims extents = extents_;
  Position old_from_new = identity_position(extents);
  Position needed = elements_[statistic].position;
  needed.insert(needed.end(), elements_[statistic].guards.begin(), elements_[statistic].guards.end());
  for (size_t i = 0; i < needed.size(); ++i) {
    for (auto splits = splits_for(needed[i], extents); !splits.empty(); splits = splits_for(needed[i], extents)) {
      const Position step = split_axis(extents, splits[0]);
      needed = at_position(needed, step);
      old_from_new = at_position(old_from_new, step);
    }
  }

  std::vector<bool> is_column;
  Expr length = 1;
  for (int axis = 0; axis < extents.size(); ++axis) {
    is_column.push_back(extents[axis] != Expr(1) && !mentions_axis(needed, axis));
    if (is_column.back()) length = length * extents[axis];
  }
  if (length != row_length) return;

  for (ElementExpr& element : elements_) {
    element.position = at_position(element.position, old_from_new);
    element.guards = at_position(element.guards, old_from_new);
    for (std::vector<Expr>& conditions : element.conditions) conditions = at_position(conditions, old_from_new);
  }
  extents_ = std::move(extents);
  is_column_ = std::move(is_column);
}

bool Group::can_expand(int element, int count) const {
  const ElementExpr& self = elements_[element];
  const Node& node = self.value.node();
  if (std::holds_alternative<op::Iota>(node.op)) return true;
  if (const auto* reindex = self.value.as<op::Reindex>()) {
    const int weight = total_weight(at_position(reindex->source, self.position)) +
                       total_weight(at_position(reindex->guards, self.position)) + total_weight(self.guards);
    return elements_.size() + count <= max_elements_with_movement && weight <= max_index_weight;
  }
  if (const auto* gather = self.value.as<op::Gather>()) {
    if (total_weight(at_position(gather->source, self.position)) > max_index_weight) return false;
  }
  if (self.value.as<op::Concat>() != nullptr && node.inputs.size() > max_concat_parts) return false;
  if (const auto length = fold_length(node)) {
    if (depends_on_data(self)) return false;
    if (has_columns() && (varies_in_row(self) || product(extents_of(axes_where(true))) != *length)) return false;
  }
  const auto inputs = static_cast<int>(node.inputs.size());
  const auto loads = std::ranges::count(elements_, ElementExpr::Kind::loaded, &ElementExpr::kind);
  return elements_.size() + count * inputs <= max_elements && loads + count * (inputs - 1) <= max_loads;
}

void Group::expand(int element) {
  ElementExpr self = elements_[element];
  self.kind = ElementExpr::Kind::computed;
  const Value value = self.value;
  if (const auto* reindex = value.as<op::Reindex>()) {
    add_conditional(self, value.input(0), at_position(reindex->source, self.position),
                    at_position(reindex->guards, self.position));
  } else if (value.as<op::Concat>() != nullptr) {
    expand_concat(self, 0, static_cast<int>(value.node().inputs.size()), 0);
  } else if (value.as<op::Gather>() != nullptr) {
    expand_gather(self);
  } else if (value.as<op::Reduce>() != nullptr) {
    expand_reduce(self);
  } else {
    for (const Value input : value.node().inputs) self.arguments.push_back(add({input, self.position, self.guards}));
  }
  elements_[element] = std::move(self);
}

bool Group::can_store(int element) const {
  const ElementExpr& self = elements_[element];
  if (stores_.size() >= max_stores || !self.guards.empty() || depends_on_data(self)) return false;

  std::vector<int> axes = axes_where(false);
  if (varies_in_row(self)) {
    std::ranges::copy(axes_where(true), std::back_inserter(axes));
  } else if (has_columns() && !has_fold_ && !fold_length(self.value.node())) {
    return false;  // Unless a fold comes, the columns will be rows.
  }
  std::erase_if(axes, [&](int axis) { return extents_[axis] == Expr(1); });
  return product(extents_of(axes)) == product(self.value.shape()) && is_injective(self.position, axes);
}

int Group::add(ElementExpr element) {
  for (int known = 0; known < elements_.size(); ++known) {
    const ElementExpr& other = elements_[known];
    if (other.value == element.value && other.position == element.position && other.guards == element.guards &&
        other.kind != ElementExpr::Kind::subscript && element.kind != ElementExpr::Kind::subscript) {
      return known;
    }
  }
  if (element.kind == ElementExpr::Kind::loaded) {
    if (const auto uniform = has_no_elements(element.value) ? Scalar(0) : uniform_value(element.value)) {
      element.kind = ElementExpr::Kind::literal;
      element.literal = *uniform;
    }
  }
  elements_.push_back(std::move(element));
  return static_cast<int>(elements_.size()) - 1;
}

std::optional<int> Group::add_conditional(ElementExpr& reader, Value input, Position position,
                                          std::vector<Expr> conditions) {
  if (std::ranges::any_of(conditions, [](const Expr& e) { return proves_less(e, 0); })) return std::nullopt;
  std::erase_if(conditions, proves_non_negative);
  std::vector<Expr> guards = reader.guards;
  for (const Expr& condition : conditions) add_guard(guards, condition);
  reader.conditions.push_back(std::move(conditions));
  return reader.arguments.emplace_back(add({input, std::move(position), std::move(guards)}));
}

void Group::expand_concat(ElementExpr& element, int first, int last, Expr start) {
  const int axis = element.value.as<op::Concat>()->axis;
  for (int k = first; k < last; ++k) {
    const Value part = element.value.input(k);
    Position position = element.position;
    position[axis] = position[axis] - start;
    start = start + part.shape()[axis];
    if (has_no_elements(part)) continue;

    const Expr has_begun = k == first ? 0 : position[axis];
    const Expr has_not_ended = k + 1 == last ? 0 : part.shape()[axis] - 1 - position[axis];
    if (add_conditional(element, part, std::move(position), {has_begun, has_not_ended})) {
      std::erase(element.conditions.back(), has_begun);
    }
  }
}

void Group::expand_gather(ElementExpr& element) {
  const Values& inputs = element.value.node().inputs;
  Position source = element.value.as<op::Gather>()->source;
  std::vector<Expr> guards = element.guards;
  Position data;
  for (int j = 1; j < inputs.size(); ++j) {
    const Expr extent = datum_extent(source, j - 1);
    const int value = add({inputs[j], element.position, element.guards});
    element.arguments.push_back(
        add({inputs[j], element.position, element.guards, ElementExpr::Kind::subscript, {}, extent, {value}}));
    data.push_back(Expr::datum(element.arguments.back(), extent));
    add_guard(guards, extent - 1);  // A faulty subscript becomes 0, which an empty axis lacks too.
  }
  for (Expr& coordinate : source) {
    coordinate = substitute(coordinate, [&](const Atom& atom) -> std::optional<Expr> {
      if (atom.kind == Atom::Kind::size) return std::nullopt;
      return atom.kind == Atom::Kind::datum ? data[atom.id] : element.position[atom.id];
    });
  }
  element.arguments.push_back(add({inputs[0], std::move(source), std::move(guards)}));
}

void Group::expand_reduce(ElementExpr& element) {
  const op::Reduce& reduce = *element.value.as<op::Reduce>();
  const Value input = element.value.input(0);
  if (has_no_elements(input)) {
    element.kind = ElementExpr::Kind::literal;
    element.literal = identity_of(reduce.reduction, input.element());
    return;
  }

  Position position = element.position;
  if (fold_length(element.value.node())) {
    std::vector<int> axes = reduce.axes;
    std::erase_if(axes, [&](int axis) { return input.shape()[axis] == Expr(1); });
    Dims window;
    for (const int axis : axes) window.push_back(input.shape()[axis]);
    if (!has_columns()) {
      extents_.insert(extents_.end(), window.begin(), window.end());
      is_column_.resize(extents_.size(), true);
    }
    Position column;
    for (const int axis : axes_where(true)) column.push_back(Expr::index(axis, extents_[axis]));
    const Dims columns = extents_of(axes_where(true));
    if (columns != window) column = unflatten(flatten(column, columns), window);
    for (size_t k = 0; k < axes.size(); ++k) position[axes[k]] = column[k];
    has_fold_ = true;
  }
  element.arguments = {add({input, std::move(position), element.guards})};
}

bool Group::has_columns() const {
  return std::ranges::count(is_column_, true) > 0;
}

bool Group::varies_in_row(const ElementExpr& element) const {
  return depends_on_data(element) || std::ranges::any_of(axes_where(true), [&](int axis) {
           return mentions_axis(element.position, axis) || mentions_axis(element.guards, axis);
         });
}

std::vector<int> Group::axes_where(bool is_column) const {
  std::vector<int> axes;
  for (int axis = 0; axis < extents_.size(); ++axis) {
    if (is_column_[axis] == is_column) axes.push_back(axis);
  }
  return axes;
}

Dims Group::extents_of(const std::vector<int>& axes) const {
  Dims extents;
  for (const int axis : axes) extents.push_back(extents_[axis]);
  return extents;
}

}  // namespace ingot::kernel
