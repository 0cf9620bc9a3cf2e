#include "import/array/partial_evaluation.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"
#include "reference/evaluate.h"

namespace ingot::frontend {
namespace {

/// Larger results are left to the pass that folds constants, since they cannot be sizes.
constexpr int64_t most_folded = 4096;

bool has_at_most(const Dims& dims, int64_t most) {
  double count = 1;
  for (const Expr& dim : dims) {
    if (!dim.is_constant()) return false;
    count *= static_cast<double>(dim.offset());
  }
  return count <= static_cast<double>(most);
}

bool lacks_sizes(std::span<const Expr> exprs) {
  return std::ranges::all_of(exprs, [](const Expr& e) { return is_known(e, {}); });
}

/// Whether the node's result is small enough to fold, and depends on its inputs alone.
bool is_foldable(const Node& node) {
  if (node.outputs.empty() || !has_at_most(node.outputs[0].shape, most_folded)) return false;
  const Value result = node.output();
  if (const auto* iota = result.as<op::Iota>()) return is_known(iota->value, {});
  if (const auto* reindex = result.as<op::Reindex>())
    return lacks_sizes(reindex->source) && lacks_sizes(reindex->guards);
  if (const auto* gather = result.as<op::Gather>()) return lacks_sizes(gather->source);
  if (const auto* scatter = result.as<op::Scatter>()) return lacks_sizes(scatter->target);
  return result.as<op::Map>() || result.as<op::Concat>() || result.as<op::Reduce>() || result.as<op::Scan>() ||
         result.as<op::TopK>();
}

int64_t offset_of(const Shape& position, const Shape& shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

}  // namespace

bool PartialEvaluator::is_small(const Dims& shape) {
  return has_at_most(shape, most_elements);
}

std::optional<Tensor> PartialEvaluator::constant(Value value) {
  return fact(value).tensor;
}

std::vector<SymbolicElement> PartialEvaluator::elements(Value value) {
  fact(value);
  std::vector<SymbolicElement> all(element_count(*static_shape(value.shape())));
  for (size_t offset = 0; offset < all.size(); ++offset) all[offset] = element(value, offset);
  return all;
}

void PartialEvaluator::learn(const Unknown& element, const Expr& size) {
  learned_.emplace(std::pair(element.tensor.id(), element.offset), size);
}

SymbolicElement PartialEvaluator::element(Value value, int64_t offset) const {
  const Fact& known = facts_.at(value.id());
  if (known.tensor) return element_at(*known.tensor, offset);
  SymbolicElement found = known.elements.empty() ? Unknown{value, offset} : known.elements[offset];
  if (const auto* unknown = std::get_if<Unknown>(&found)) {
    const auto size = learned_.find({unknown->tensor.id(), unknown->offset});
    if (size != learned_.end()) return Ratio{size->second};
  }
  return found;
}

const PartialEvaluator::Fact& PartialEvaluator::fact(Value value) {
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    const size_t waiting = pending.size();
    if (!facts_.contains(next.id())) {
      if (is_foldable(next.node())) {
        for (const Value input : next.node().inputs) {
          if (!facts_.contains(input.id())) pending.push_back(input);
        }
      }
      if (pending.size() > waiting) continue;
      derive(next.node());
    }
    pending.pop_back();
  }
  return facts_.at(value.id());
}

bool PartialEvaluator::fold(const Node& node) {
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs) {
    const auto& tensor = facts_.at(input.id()).tensor;
    if (!tensor) return false;
    inputs.push_back(*tensor);
  }
  Sizes none;
  const std::vector<Tensor> results = reference::evaluate(node, inputs, none);
  for (size_t slot = 0; slot < results.size(); ++slot) facts_[node.output(slot).id()].tensor = results[slot];
  return true;
}

void PartialEvaluator::derive(const Node& node) {
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) facts_.try_emplace(node.output(slot).id());
  const Value result = node.output();
  Fact& fact = facts_.at(result.id());
  if (const auto* constant = result.as<op::Constant>()) {
    fact.tensor = constant->value;
    return;
  }
  const bool foldable = is_foldable(node);
  if (foldable && fold(node)) return;
  if (!is_small(result.shape()) || node.outputs.size() > 1) return;

  const Shape shape = *static_shape(result.shape());
  const bool derivable = foldable || result.as<op::Iota>() != nullptr;
  Shape position(shape.size());
  for (int64_t offset = 0; offset < element_count(shape); ++offset, advance(position, shape)) {
    const auto derived = derivable ? derive_element(node, position, offset) : std::nullopt;
    fact.elements.push_back(derived.value_or(Unknown{result, offset}));
  }
  if (!std::ranges::all_of(fact.elements, [](const SymbolicElement& e) { return std::holds_alternative<Scalar>(e); }))
    return;
  fact.tensor.emplace(result.element(), shape);
  for (size_t i = 0; i < fact.elements.size(); ++i) set_element(*fact.tensor, i, std::get<Scalar>(fact.elements[i]));
}

std::optional<SymbolicElement> PartialEvaluator::derive_element(const Node& node, const Shape& position,
                                                                int64_t offset) const {
  const Value result = node.output();
  if (const auto* iota = result.as<op::Iota>()) {
    return element_from(at_position(iota->value, to_dims(position)), result.element());
  }
  if (const auto* map = result.as<op::Map>()) {
    std::vector<SymbolicElement> arguments;
    for (const Value input : node.inputs) arguments.push_back(element(input, offset));
    return apply_symbolically(map->function, arguments, node.inputs.back().element(), result.element());
  }
  if (const auto* reindex = result.as<op::Reindex>()) {
    for (const Expr& guard : reindex->guards) {
      if (evaluate(guard, {}, position) < 0) return reindex->fill.as(result.element());
    }
    return moved(node, reindex->source, position, offset);
  }
  if (const auto* gather = result.as<op::Gather>()) return moved(node, gather->source, position, offset);
  if (const auto* reduce = result.as<op::Reduce>()) return reduced(node.inputs[0], *reduce, position);
  if (const auto* concat = result.as<op::Concat>()) {
    Shape within = position;
    for (const Value part : node.inputs) {
      const auto shape = static_shape(part.shape());
      if (!shape) break;
      if (within[concat->axis] < (*shape)[concat->axis]) return element(part, offset_of(within, *shape));
      within[concat->axis] -= (*shape)[concat->axis];
    }
  }
  return std::nullopt;
}

std::optional<SymbolicElement> PartialEvaluator::moved(const Node& node, const Position& source, const Shape& position,
                                                       int64_t offset) const {
  const auto shape = static_shape(node.inputs[0].shape());
  if (!shape) return std::nullopt;
  Shape subscripts;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const SymbolicElement subscript = element(node.inputs[i], offset);
    if (!std::holds_alternative<Scalar>(subscript)) return std::nullopt;
    subscripts.push_back(std::get<Scalar>(subscript).integer());
  }
  Shape from;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    from.push_back(evaluate(source[axis], {}, position, subscripts));
    if (from.back() < 0 || from.back() >= (*shape)[axis]) return std::nullopt;
  }
  return element(node.inputs[0], offset_of(from, *shape));
}

std::optional<SymbolicElement> PartialEvaluator::reduced(Value x, const op::Reduce& reduce,
                                                         const Shape& position) const {
  if (!is_small(x.shape())) return std::nullopt;
  const Shape shape = *static_shape(x.shape());
  std::optional<SymbolicElement> total;
  Shape from(shape.size());
  for (int64_t offset = 0; offset < element_count(shape); ++offset, advance(from, shape)) {
    Shape to = from;
    for (const int axis : reduce.axes) to[axis] = 0;
    if (to != position) continue;
    const SymbolicElement next = element(x, offset);
    total =
        total ? apply_symbolically(function_of(reduce.reduction), {{*total, next}}, x.element(), x.element()) : next;
    if (!total) break;
  }
  return total;
}

}  // namespace ingot::frontend
