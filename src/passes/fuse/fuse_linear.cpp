
#include "base/data_type.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "graph/packed_weights.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/recognize/activations.h"
#include "reference/strided_copy.h"

// A Linear reads its weights once, at the speed of memory. Whatever else it does saves a launch, which costs as much as
// several megabytes of weights.

namespace ingot::passes {
namespace {

/// `value` before any casts between floats, and any reshapes that keep its rows.
Value before_conversions(Value value) {
  const auto converts = [&] {
    if (value.is(Function::cast)) return is_kernel_float(value.input(0).element());
    return is_reshape(value) && value.input(0).rank() > 0 && value.input(0).shape().back() == value.shape().back();
  };
  while (converts()) value = value.input(0);
  return value;
}

/// `value` before a cast that only widens it.
Value before_widening(Value value) {
  return value.is(Function::cast) && value.element() == DataType::float32 && is_half(value.input(0).element())
             ? value.input(0)
             : value;
}

Value as_rows(Builder& builder, Value x) {
  return builder.reshape(x, {product(std::span(x.shape()).first(x.rank() - 1)), x.shape().back()});
}

/// The Unpacks whose rows are the columns of `matrix`, in order. Empty if it is anything else.
Values unpacks_behind(Value matrix) {
  while (matrix.is(Function::cast)) matrix = matrix.input(0);
  const auto* concat = matrix.as<op::Concat>();
  Values unpacks;
  for (const Value part : concat != nullptr && concat->axis == 1 ? matrix.node().inputs : Values{matrix}) {
    const Value unpack = unpacks.emplace_back(unpack_behind(part));
    if (!unpack || !are_packed_alike(unpack, unpacks[0])) return {};
  }
  return unpacks;
}

bool has_linear_weights(Value matmul) {
  const auto* how = matmul.as<op::MatMul>();
  return how != nullptr && !how->epilogue.quantized && is_kernel_float(matmul.element()) &&
         matmul.input(1).rank() == 2 && static_shape(matmul.input(1).shape()) &&
         matmul.input(1).shape()[0].offset() % op::Unpack::k_multiple == 0 && product(matmul.input(1).shape()) != 0;
}

/// Whether a MatMul by float weights is to become a Linear.
using FloatFilter = bool (*)(Value matmul);

bool has_few_rows_and_many_weights(Value matmul) {
  constexpr int64_t most_rows = 16, least_weights = 1 << 22;
  const Expr rows = product(std::span(matmul.shape()).first(matmul.rank() - 1));
  return is_half(matmul.element()) && rows.range().max <= most_rows &&
         product(matmul.input(1).shape()).offset() >= least_weights;
}

class LinearFuser {
 public:
  LinearFuser(const Graph& graph, FloatFilter takes_floats)
      : uses_(graph.uses()), constants_(constant_values(graph)), takes_floats_(takes_floats) {}

  Value rewrite(Rewriter& rewriter, Value old) const {
    if (is_linear(old)) return build(rewriter, old, {.epilogue = old.as<op::MatMul>()->epilogue}, old.shape());
    // The product of a gate may be computed in float32, and then rounded.
    const bool is_rounded = old.is(Function::cast) && uses_.sole_reader(old.input(0)) != nullptr;
    const Value product = is_rounded ? old.input(0) : old;
    for (int side = 0; side < 2 && product.is(Function::mul); ++side) {
      if (const Value gated = fuse_gate(rewriter, old, product.input(side), product.input(1 - side))) return gated;
    }
    return {};
  }

 private:
  bool is_linear(Value value) const {
    if (!has_linear_weights(value)) return false;
    const Value weights = value.input(1);
    const bool is_by_column = as_transpose(weights) && weights.input(0).as<op::Constant>() != nullptr;
    return (is_by_column && takes_floats_(value)) || !unpacks_behind(weights).empty();
  }

  /// Where a Reindex starts, if it is one half of the columns of its input.
  static std::optional<int64_t> half_taken_by(Value value) {
    const op::Reindex* reindex = as_unguarded(value);
    if (reindex == nullptr || value.input(0).rank() != value.rank()) return std::nullopt;
    Dims whole = value.shape();
    whole.back() = whole.back() * 2;
    Position at = identity_position(value.shape());
    const std::optional<int64_t> start = (reindex->source.back() - at.back()).constant();
    at.back() = reindex->source.back();
    const bool is_half = whole == value.input(0).shape() && at == reindex->source;
    return is_half && (start == 0 || start == value.shape().back().constant()) ? start : std::nullopt;
  }

  /// `result`, which is `activated * up`, as one Linear.
  Value fuse_gate(Rewriter& rewriter, Value result, Value activated, Value up) const {
    up = before_widening(up);
    if (up.rank() == 0 || !half_taken_by(up)) return {};
    const Value matmul = up.input(0);
    if (!is_linear(matmul) || matmul.element() != result.element() || uses_.is_output(matmul)) return {};
    Epilogue epilogue = matmul.as<op::MatMul>()->epilogue;
    const auto readers = uses_.readers(matmul);
    if (epilogue.activation != Activation{} || epilogue.has_residual() || readers.size() != 2) return {};
    const Node* other = readers[readers[0] == &up.node() ? 1 : 0];
    if (other->outputs.size() != 1) return {};
    Value gate = other->output();
    if (!half_taken_by(gate) || half_taken_by(gate) == half_taken_by(up)) return {};
    const bool gate_is_last = half_taken_by(gate) != 0;
    if (const Node* reader = uses_.sole_reader(gate); reader != nullptr && reader->outputs.size() == 1) {
      if (before_widening(reader->output()) == gate) gate = reader->output();
    }
    for (const FoundActivation& found : find_activations(gate, uses_)) {
      if (found.result != before_conversions(activated) || !found.is_self_contained) continue;
      epilogue.activation = found.activation;
      epilogue.checks_overflow |= result.as<op::Map>()->checks_overflow;
      add_origin(rewriter.builder(), matmul);
      return build(rewriter, matmul, {.epilogue = epilogue, .gated = true, .gate_is_last = gate_is_last},
                   result.shape());
    }
    return {};
  }

  /// If `x` is `function` of a value and a constant that varies only along K, moves `x` to that value and returns the
  /// constant, as a vector of the new graph.
  Value take_vector(Rewriter& rewriter, Value& x, Function function) const {
    for (int side = 0; side < 2 && x.is(function); ++side) {
      const ElementRef constant = ElementRef::of(x).argument(side);
      bool is_vector = constants_.contains(constant.value);
      for (int axis = 0; axis + 1 < x.rank(); ++axis) is_vector = is_vector && !constant.varies_along(axis);
      if (!is_vector) continue;
      const Expr k = x.shape().back();
      Position along(x.rank());
      along.back() = Expr::index(0, k);
      x = before_conversions(x.input(1 - side));
      Builder& builder = rewriter.builder();
      const Value vector = builder.reindex(rewriter[constant.value], {k}, {at_position(constant.position, along)});
      return builder.cast(vector, DataType::float32);
    }
    return {};
  }

  Value build(Rewriter& rewriter, Value matmul, op::Linear how, const Dims& shape) const {
    Builder& builder = rewriter.builder();
    const Contraction layer = *Contraction::of(rewriter, matmul);
    Values inputs = {as_rows(builder, layer.x)};
    if (const Values unpacks = unpacks_behind(layer.weights); unpacks.empty()) {
      inputs.push_back(layer.weights.input(0));
    } else {
      how.packing = *unpacks[0].as<op::Unpack>();
      for (int operand = 0; operand < 3; ++operand) {
        Values parts;
        for (const Value unpack : unpacks) parts.push_back(unpack.input(operand));
        inputs.push_back(operand == 2 && has_codebook(unpacks[0]) ? parts[0] : builder.concat(parts, 0));
      }
    }

    Value x = before_conversions(matmul.input(0));
    const Value shift = take_vector(rewriter, x, Function::add), gain = take_vector(rewriter, x, Function::mul);
    if (const auto* norm = x.as<op::Normalize>(); norm != nullptr && norm->axes == Axes{x.rank() - 1}) {
      add_origin(builder, x);
      inputs[0] = as_rows(builder, rewriter[before_widening(x.input(0))]);
      how.normalizes = true;
      how.centered = norm->centered;
      how.epsilon = norm->epsilon;
      how.has_gain = static_cast<bool>(gain);
      how.has_shift = static_cast<bool>(shift);
      if (gain) inputs.push_back(gain);
      if (shift) inputs.push_back(shift);
    }
    if (layer.bias) inputs.push_back(builder.cast(layer.bias, DataType::float32));
    if (layer.residual) inputs.push_back(as_rows(builder, layer.residual));
    how.epilogue.result = matmul.element();
    return builder.reshape(builder.linear(inputs, how), shape);
  }

  const Uses& uses_;
  ValueSet constants_;
  FloatFilter takes_floats_;
};

Graph fuse_linear(const Graph& graph, FloatFilter takes_floats) {
  const LinearFuser fuser(graph, takes_floats);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return fuser.rewrite(rewriter, old); });
}

Graph store_by_column(const Graph& graph, FloatFilter is_wanted) {
  Values matrices;
  for (const Node& node : graph.nodes()) {
    if (node.outputs.size() != 1 || !has_linear_weights(node.output()) || !is_wanted(node.output())) continue;
    const Value weights = node.inputs[1];
    if (weights.as<op::Constant>() != nullptr && std::ranges::count(matrices, weights) == 0)
      matrices.push_back(weights);
  }
  std::vector<std::optional<Tensor>> transposed(graph.value_count());
  run_in_parallel(std::ssize(matrices), [&](int64_t at) {
    transposed[matrices[at].id()] = reference::transposed_matrices(matrices[at].as<op::Constant>()->value);
  });
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const std::optional<Tensor>& by_column = transposed[old.id()];
    return by_column ? rewriter.builder().transpose(rewriter.builder().constant(*by_column), {1, 0}) : Value();
  });
}

}  // namespace

Graph fuse_packed_linear(const Graph& graph) {
  return fuse_linear(graph, [](Value) { return false; });
}

Graph fuse_few_row_linear(const Graph& graph) {
  return fuse_linear(store_by_column(graph, has_few_rows_and_many_weights), has_few_rows_and_many_weights);
}

Graph fuse_all_linear(const Graph& graph) {
  return fuse_linear(graph, [](Value) { return true; });
}

Graph store_weights_by_column(const Graph& graph) {
  return store_by_column(graph, [](Value) { return true; });
}

}  // namespace ingot::passes
