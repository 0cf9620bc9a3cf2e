#include <algorithm>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/layout/memory_order.h"
#include "passes/match.h"
#include "passes/passes.h"

// The builder composes neighbouring Reindexes, so there are no separate transposes to move. Instead each node is
// computed with its axes in the memory order of its main input. The transpose before it merges into that input's
// Reindex, and the inverse after it is left for the next node to absorb.

namespace ingot::passes {
namespace {

constexpr size_t most_split_axes = 3;

/// The values whose layout is set by a heavy node, and so is worth keeping.
ValueSet anchored_values(const Graph& graph) {
  ValueSet anchored(graph);
  for (const Node& node : graph.nodes()) {
    if (is_heavy(node) || std::ranges::any_of(node.inputs, [&](Value input) { return anchored.contains(input); })) {
      if (!node.outputs.empty()) anchored.insert(node.output());
    }
  }
  return anchored;
}

Axes moved_axes(const Axes& axes, const Axes& new_axes) {
  Axes moved;
  for (const int axis : axes) moved.push_back(new_axes[axis]);
  std::ranges::sort(moved);
  return moved;
}

/// `x` with its last axis split back into the axes that its Reindex merged.
Value with_last_axis_split(Builder& builder, Value x) {
  Dims shape = x.shape();
  for (int axis = x.rank() - 1; axis < shape.size();) {
    const Expr index = Expr::index(axis, shape[axis]);
    std::optional<Expr> inner;
    const auto note_divisor = [&](const Atom& division) {
      const bool splits = division.left == index && division.right != shape[axis] && division.right != 1;
      if (splits && exact_quotient(shape[axis], division.right)) inner = division.right;
    };
    for (const Expr& coordinate : ElementRef::reshaped(x, shape).at_source().position) {
      for_each_division(coordinate, note_divisor);
    }
    if (inner && shape.size() < x.rank() + most_split_axes) {
      shape[axis] = *exact_quotient(shape[axis], *inner);
      shape.insert(shape.begin() + axis + 1, *inner);
    } else {
      ++axis;
    }
  }
  return builder.reshape(x, shape);
}

/// A group normalisation merges channels and pixels into one axis, in an order that is not contiguous in channels-last
/// memory.
Value reorder_groups(Builder& builder, Value x, op::Normalize how) {
  if (!as_unguarded(x) || how.axes.back() != x.rank() - 1) return {};
  const Value split = with_last_axis_split(builder, x);
  const Axes order = memory_order(typical_strides(split));
  if (split == x || order.back() == split.rank() - 1) return {};
  for (int axis = x.rank(); axis < split.rank(); ++axis) how.axes.push_back(axis);
  const Axes new_axes = inverse_order(order);
  how.axes = moved_axes(how.axes, new_axes);
  return builder.reshape(builder.transpose(builder.normalize(builder.transpose(split, order), how), new_axes),
                         x.shape());
}

/// Whether a value appends to an input and is returned, as a KV cache is. In another order it would be written twice.
bool extends_state(Value value, const Uses& uses) {
  if (value.as<op::Concat>() == nullptr) return false;
  Value past = ElementRef::of(value.input(0)).at_source().value;
  while (past.is(Function::cast)) past = past.input(0);
  const auto is_returned = [&](const Node* reader) {
    return reader->outputs.size() == 1 && reader->output().is(Function::cast) && uses.is_output(reader->output());
  };
  return past.as<op::Input>() != nullptr &&
         (uses.is_output(value) || std::ranges::any_of(uses.readers(value), is_returned));
}

class TransposeSinker {
 public:
  explicit TransposeSinker(const Graph& graph)
      : uses_(graph.uses()), constants_(constant_values(graph)), anchored_(anchored_values(graph)) {}

  Value rewrite(Rewriter& rewriter, Value old) const {
    if (constants_.contains(old) || old.rank() < 2 || extends_state(old, uses_)) return {};
    if (old.as<op::MatMul>()) return reorder_rows(rewriter, old);
    if (old.as<op::Gather>()) return reorder_gather(rewriter.builder(), old, rewriter.inputs_of(old.node()));
    if (const auto* normalize = old.as<op::Normalize>(); normalize != nullptr && !normalize->axes.empty()) {
      if (const Value grouped = reorder_groups(rewriter.builder(), rewriter[old.input(0)], *normalize)) return grouped;
    }
    if (!old.as<op::Map>() && !old.as<op::Concat>() && !old.as<op::Reduce>() && !old.as<op::Normalize>() &&
        !old.as<op::Softmax>() && !old.as<op::Quantize>() && !old.as<op::Dequantize>()) {
      return {};
    }
    const Axes order = choose_order(rewriter, old);
    if (std::ranges::is_sorted(order)) return {};
    Builder& builder = rewriter.builder();
    Values inputs = rewriter.inputs_of(old.node());
    for (Value& input : inputs) input = builder.transpose(input, order);
    const Axes new_axes = inverse_order(order);
    return builder.transpose(compute(builder, old, inputs, new_axes), new_axes);
  }

 private:
  /// The memory order of the best input. Broadcasts are ignored. Of the rest, it prefers one that comes from a heavy
  /// node, then one with more strided axes, then one that needs no transpose.
  Axes choose_order(const Rewriter& rewriter, Value old) const {
    Axes best;
    std::tuple<bool, ptrdiff_t, bool> best_priority = {false, 0, false};
    for (const Value input : old.node().inputs) {
      if (constants_.contains(input)) continue;
      const std::vector<double> strides = typical_strides(rewriter.peek(input));
      bool is_repeated = false;
      for (int axis = 0; axis < input.rank(); ++axis) is_repeated |= strides[axis] == 0 && input.shape()[axis] != 1;
      if (is_repeated) continue;
      Axes order = memory_order(strides);
      const std::tuple priority = {anchored_.contains(input), input.rank() - std::ranges::count(strides, 0),
                                   std::ranges::is_sorted(order)};
      if (priority <= best_priority) continue;
      best_priority = priority;
      best = std::move(order);
    }
    return best;
  }

  /// A node like `old`, whose axis k is now at `new_axes[k]`.
  static Value compute(Builder& builder, Value old, const Values& inputs, const Axes& new_axes) {
    if (const auto* concat = old.as<op::Concat>()) return builder.concat(inputs, new_axes[concat->axis]);
    if (const auto* softmax = old.as<op::Softmax>()) return builder.softmax(inputs[0], new_axes[softmax->axis]);
    if (const auto* reduce = old.as<op::Reduce>()) {
      return builder.reduce(inputs[0], reduce->reduction, moved_axes(reduce->axes, new_axes));
    }
    if (const auto* normalize = old.as<op::Normalize>()) {
      return builder.normalize(inputs[0],
                               {moved_axes(normalize->axes, new_axes), normalize->epsilon, normalize->centered});
    }
    return builder.copy(old.node(), inputs)[0];
  }

  static Value reorder_rows(Rewriter& rewriter, Value old) {
    if (old.input(1).rank() != 2 || Contraction::of(old)->residual) return {};
    std::vector<double> strides = typical_strides(rewriter.peek(old.input(0)));
    strides.back() = 0;
    const Axes order = memory_order(strides);
    if (std::ranges::is_sorted(order)) return {};
    Builder& builder = rewriter.builder();
    Contraction matmul = *Contraction::of(rewriter, old);
    matmul.x = builder.transpose(matmul.x, order);
    return builder.transpose(matmul.build(builder), inverse_order(order));
  }

  /// Interpolation gathers rows and columns of an image.
  Value reorder_gather(Builder& builder, Value old, const Values& inputs) const {
    if (!anchored_.contains(old.input(0))) return {};
    Values subscripts(inputs.begin() + 1, inputs.end());
    const ElementRef data = gathered_element(inputs[0], old.as<op::Gather>()->source, subscripts.size());
    const Value direct = builder.gather(data.value, subscripts, data.position);
    const Axes order = memory_order(typical_strides(direct));
    if (std::ranges::is_sorted(order)) return direct;

    for (Value& subscript : subscripts) subscript = builder.transpose(subscript, order);
    const Position here = identity_position(subscripts[0].shape());
    const Axes new_axes = inverse_order(order);
    Position old_position;
    for (const int new_axis : new_axes) old_position.push_back(here[new_axis]);
    return builder.transpose(builder.gather(data.value, subscripts, at_position(data.position, old_position)),
                             new_axes);
  }

  const Uses& uses_;
  ValueSet constants_;
  ValueSet anchored_;
};

}  // namespace

Graph sink_transposes(const Graph& graph) {
  const TransposeSinker sinker(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return sinker.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
