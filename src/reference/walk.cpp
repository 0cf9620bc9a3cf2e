#include "reference/walk.h"
#include "base/reporter.h"

#include <algorithm>
#include <utility>

namespace ingot::reference {
namespace {

struct Liveness {
  std::vector<const Node*> nodes;  ///< Those that must run, in order.
  std::vector<int> reads_left;     ///< By value. A wanted value has one read that never happens, so it is never freed.
};

Liveness liveness_of(const Graph& graph, const WalkRequest& request) {
  Liveness liveness = {{}, std::vector<int>(graph.value_count())};
  for (const Value value : request.wanted) ++liveness.reads_left[value.id()];
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    bool is_needed = request.defines_sizes && !node->defines.empty();
    for (int slot = 0; slot < std::ssize(node->outputs); ++slot) {
      const int id = node->output(slot).id();
      is_needed |= liveness.reads_left[id] > 0 && !request.known[id];
    }
    if (!is_needed) continue;
    liveness.nodes.push_back(&*node);
    for (const Value input : node->inputs) ++liveness.reads_left[input.id()];
  }
  std::ranges::reverse(liveness.nodes);
  return liveness;
}

}  // namespace

TensorTable walk(const Graph& graph, WalkRequest request, const NodeEvaluator& evaluate_node) {
  request.known.resize(graph.value_count());
  Liveness liveness = liveness_of(graph, request);
  TensorTable tensors = std::move(request.known);
  for (size_t id = 0; id < tensors.size(); ++id) {
    if (liveness.reads_left[id] == 0) tensors[id].reset();
  }

  for (const Node* node : liveness.nodes) {
    poll_cancellation();
    std::vector<Tensor> operands;
    for (const Value input : node->inputs) {
      std::optional<Tensor>& tensor = tensors[input.id()];
      if (tensor) operands.push_back(*tensor);
      if (--liveness.reads_left[input.id()] == 0) tensor.reset();
    }
    if (operands.size() < node->inputs.size()) continue;
    if (std::optional<std::vector<Tensor>> results = evaluate_node(*node, operands)) {
      std::ranges::move(*results, tensors.begin() + node->first_value_id);
    }
  }
  return tensors;
}

TensorTable walk(const Graph& graph, std::span<const Tensor> inputs, const NodeEvaluator& evaluate_node) {
  WalkRequest request = {.wanted = {}, .known = TensorTable(graph.value_count()), .defines_sizes = true};
  for (size_t at = 0; at < inputs.size(); ++at) request.known[graph.inputs()[at].id()] = inputs[at];
  for (const Output& output : graph.outputs()) request.wanted.push_back(output.value);
  return walk(graph, std::move(request), evaluate_node);
}

}  // namespace ingot::reference
