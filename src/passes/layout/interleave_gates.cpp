#include <algorithm>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Two such runs, one of each half, are the columns that a GEMM's thread holds together.
constexpr int64_t run_length = 4;

/// Whether `part` is the first or the second half of its input's columns, for Maps alone to read.
bool is_pointwise_half(Value part, const Uses& uses) {
  const op::Reindex* reindex = as_unguarded(part);
  const Dims& whole = part.input(0).shape();
  if (reindex == nullptr || part.rank() == 0 || part.shape().back() * 2 != whole.back() || uses.is_output(part))
    return false;
  const Expr start = reindex->source.back() - identity_position(part.shape()).back();
  const auto is_map = [](const Node* reader) { return std::holds_alternative<op::Map>(reader->op); };
  return (start == 0 || start == part.shape().back()) && std::ranges::all_of(uses.readers(part), is_map);
}

/// Column `column` of the halves side by side is this one when they are interleaved.
Expr interleaved_column(const Expr& column, int64_t half) {
  const Expr within = mod(column, half);
  return (floor_div(within, run_length) * 2 + floor_div(column, half)) * run_length + mod(within, run_length);
}

Value interleave(Builder& builder, Value x, int64_t half) {
  Position source = identity_position(x.shape());
  const Expr run = floor_div(source.back(), run_length);
  source.back() = mod(run, 2) * half + floor_div(run, 2) * run_length + mod(source.back(), run_length);
  return builder.reindex(x, x.shape(), {source});
}

}  // namespace

Graph interleave_gates(const Graph& graph) {
  const Uses& uses = graph.uses();
  const ValueSet constants = constant_values(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (!old.as<op::MatMul>() || !is_half(old.element()) || uses.is_output(old) || uses.readers(old).size() != 2)
      return {};
    const Contraction before = *Contraction::of(old);
    const int64_t half = old.shape().back().constant().value_or(0) / 2;
    const auto reads_half = [&](const Node* reader) {
      return std::holds_alternative<op::Reindex>(reader->op) && is_pointwise_half(reader->output(), uses);
    };
    if (before.scales || before.residual || !constants.contains(before.weights) || half == 0 ||
        half % run_length != 0 || !std::ranges::all_of(uses.readers(old), reads_half)) {
      return {};
    }
    Builder& builder = rewriter.builder();
    Contraction layer = *Contraction::of(rewriter, old);
    layer.weights = interleave(builder, layer.weights, half);
    if (layer.bias) layer.bias = interleave(builder, layer.bias, half);
    Position source = identity_position(old.shape());
    source.back() = interleaved_column(source.back(), half);
    return builder.reindex(layer.build(builder), old.shape(), {source});
  });
}

}  // namespace ingot::passes
