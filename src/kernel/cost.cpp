#include "kernel/cost.h"

#include <algorithm>

#include "graph/inspect.h"

namespace ingot::kernel {
namespace {

constexpr int64_t moderate_size = 128;
/// Counts stop here, since they can double with each node.
constexpr int many_operations = 1000;
constexpr int many_streams = 3;

Cost cost_of(const Node& node, const std::vector<Cost>& costs) {
  const Value value = node.output();
  Cost cost;
  for (auto input = node.inputs.begin(); input != node.inputs.end(); ++input) {
    if (input != node.inputs.begin() && *input == input[-1]) continue;
    const Cost& part = costs[input->id()];
    cost.operations = std::min(cost.operations + part.operations, many_operations);
    for (const Value stream : part.streams) {
      if (cost.streams.size() < many_streams && std::ranges::count(cost.streams, stream) == 0) {
        cost.streams.push_back(stream);
      }
    }
    cost.is_costly = cost.is_costly || part.is_costly;
    cost.folds = cost.folds || part.folds;
    if (!cost.row_length) cost.row_length = part.row_length;
  }

  if (value.as<op::Reindex>() == nullptr) {
    cost.operations += node.inputs.empty() || value.is(Function::cast) ? 0 : 1;
  } else if (estimated_count(value.shape()) >= 2 * estimated_count(value.input(0).shape())) {
    // The input of a broadcast is small, so it will be cheap or stored, unless it is a statistic of the current row.
    return cost.row_length ? Cost{.operations = cost.operations, .is_costly = true, .folds = true} : Cost{};
  }
  if (const auto* map = value.as<op::Map>()) cost.is_costly = cost.is_costly || !is_cheap(map->function);
  if (const auto length = fold_length(node)) {
    cost.is_costly = cost.folds = true;
    cost.row_length = length;
  }
  return cost;
}

}  // namespace

bool is_generated(const Node& node) {
  const Op& op = node.op;
  return std::holds_alternative<op::Iota>(op) || std::holds_alternative<op::Map>(op) ||
         std::holds_alternative<op::Reindex>(op) || std::holds_alternative<op::Concat>(op) ||
         std::holds_alternative<op::Gather>(op) || std::holds_alternative<op::Reduce>(op);
}

std::optional<Expr> fold_length(const Node& node) {
  const auto* reduce = std::get_if<op::Reduce>(&node.op);
  if (reduce == nullptr) return std::nullopt;
  Expr length = 1;
  for (const int axis : reduce->axes) length = length * node.inputs[0].shape()[axis];
  return length == Expr(0) || length == Expr(1) ? std::nullopt : std::optional(length);
}

double estimated_count(const Dims& shape) {
  double count = 1;
  for (const Expr& extent : shape) {
    const Expr guess = substitute(extent, [](const Atom& size) -> std::optional<Expr> {
      return std::max(size.range.min, std::min(moderate_size, size.range.max));
    });
    count *= static_cast<double>(std::max<int64_t>(guess.constant().value_or(moderate_size), 1));
  }
  return count;
}

std::vector<Cost> estimate_costs(const Graph& graph) {
  std::vector<Cost> costs(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (int slot = 0; slot < node.outputs.size(); ++slot) {
      const Value value = node.output(slot);
      if (!uniform_value(value)) {
        costs[value.id()] = is_generated(node) ? cost_of(node, costs) : Cost{.streams = {value}};
      }
    }
  }
  return costs;
}

}  // namespace ingot::kernel
