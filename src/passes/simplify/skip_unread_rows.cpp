#include <algorithm>

#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// The elements at one index along one axis.
struct Row {
  int axis = 0;
  Expr index;

  bool operator==(const Row&) const = default;
};

/// Whether that input of a node has the result's `axis`, and each row of the result needs only the same row of it.
bool runs_along(const Node& node, size_t input, int axis) {
  const Value result = node.output();
  if (result.as<op::Map>() || result.as<op::Quantize>() || result.as<op::Dequantize>()) return true;
  if (const auto* normalize = result.as<op::Normalize>()) return std::ranges::count(normalize->axes, axis) == 0;
  if (const auto* attention = result.as<op::Attention>()) {
    return axis == 2 && !attention->causal && (input == 0 || input == 3);
  }
  const auto* matmul = result.as<op::MatMul>();
  if (matmul == nullptr || node.inputs[1].rank() != 2 || axis == result.rank() - 1) return false;
  return input == 0 || (matmul->epilogue.has_residual() && input == matmul->epilogue.residual_input());
}

/// The one row of its input that a Reindex reads, given the one row, if any, that is read of it.
std::optional<Row> row_read_by(Value reindex, const std::optional<Row>& wanted) {
  Position source = reindex.as<op::Reindex>()->source;
  if (wanted) {
    Position position = identity_position(reindex.shape());
    position[wanted->axis] = wanted->index;
    source = at_position(source, position);
  }
  for (int axis = 0; axis < source.size(); ++axis) {
    const Expr& extent = reindex.input(0).shape()[axis];
    // Only a constant index, or a constant distance from the end: other sizes might be defined after the row is
    // computed.
    const bool is_known = source[axis].is_constant() || (extent - source[axis]).is_constant();
    if (extent != 1 && is_known && proves_non_negative(source[axis]) && proves_less(source[axis], extent)) {
      return Row{axis, source[axis]};
    }
  }
  return std::nullopt;
}

/// For each value, the one row that all its readers want, if there is one.
std::vector<std::optional<Row>> find_wanted_rows(const Graph& graph) {
  std::vector<std::optional<Row>> rows(graph.value_count());
  std::vector<bool> is_read(graph.value_count());
  const auto note_read = [&](Value value, const std::optional<Row>& row) {
    rows[value.id()] = !is_read[value.id()] || rows[value.id()] == row ? row : std::nullopt;
    is_read[value.id()] = true;
  };
  for (const Output& output : graph.outputs()) note_read(output.value, std::nullopt);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const std::optional<Row> wanted = node->outputs.size() == 1 ? rows[node->output().id()] : std::nullopt;
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      if (std::holds_alternative<op::Reindex>(node->op)) {
        note_read(node->inputs[input], row_read_by(node->output(), wanted));
      } else {
        note_read(node->inputs[input], wanted && runs_along(*node, input, wanted->axis) ? wanted : std::nullopt);
      }
    }
  }
  return rows;
}

}  // namespace

Graph skip_unread_rows(const Graph& graph) {
  const std::vector<std::optional<Row>> rows = find_wanted_rows(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const std::optional<Row>& row = rows[old.id()];
    if (!row || !runs_along(old.node(), 0, row->axis)) return {};
    Builder& builder = rewriter.builder();
    Values inputs = rewriter.inputs_of(old.node());
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (runs_along(old.node(), input, row->axis))
        inputs[input] = builder.slice(inputs[input], row->axis, row->index, 1);
    }
    // The readers' slices cancel the broadcast.
    return builder.broadcast(builder.copy(old.node(), inputs)[0], old.shape());
  });
}

}  // namespace ingot::passes
