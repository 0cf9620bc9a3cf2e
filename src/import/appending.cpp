#include "import/appending.h"

#include <algorithm>
#include <set>

#include "import/order.h"

namespace ingot::frontend {
namespace {

/// Names of the sequence, or of the sequence with more at its end.
using Extensions = std::set<std::string_view>;
/// Which outputs of a node or a graph are such. Nothing if it uses one in another way.
using ExtendedOutputs = std::optional<std::vector<size_t>>;

ExtendedOutputs follow(const onnx::Graph& graph, Extensions names);

const onnx::Graph* subgraph_of(const onnx::Node& node, const std::string& name) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return nullptr;
  const auto* graph = std::get_if<std::shared_ptr<const onnx::Graph>>(&found->second);
  return graph == nullptr ? nullptr : graph->get();
}

ExtendedOutputs follow(const onnx::Node& node, const Extensions& names) {
  const auto is_extension = [&](std::string_view name) { return names.contains(name); };
  const auto reads = std::ranges::count_if(names_read(node), is_extension);
  if (reads == 0) return std::vector<size_t>();
  if (!node.domain.empty()) return std::nullopt;
  const auto input = static_cast<size_t>(std::ranges::find_if(node.inputs, is_extension) - node.inputs.begin());
  if (node.op_type == "If" && input == node.inputs.size()) {
    const onnx::Graph *then = subgraph_of(node, "then_branch"), *otherwise = subgraph_of(node, "else_branch");
    const ExtendedOutputs outputs = then != nullptr && otherwise != nullptr ? follow(*then, names) : std::nullopt;
    return outputs && outputs == follow(*otherwise, names) ? outputs : std::nullopt;
  }
  if (reads > 1 || input == node.inputs.size()) return std::nullopt;
  const bool appends = node.op_type == "SequenceInsert" && (node.inputs.size() < 3 || node.inputs[2].empty());
  if (input == 0 && (appends || node.op_type == "Identity")) return std::vector<size_t>{0};
  const onnx::Graph* body = node.op_type == "Loop" ? subgraph_of(node, "body") : nullptr;
  if (body != nullptr && input >= 2 && only_appends(*body, input - 2)) return std::vector{input - 2};
  return std::nullopt;
}

ExtendedOutputs follow(const onnx::Graph& graph, Extensions names) {
  for (const onnx::Initializer& initializer : graph.initializers) names.erase(initializer.name);
  for (const onnx::Node* node : topological_order(graph.nodes, names_of(graph.outputs))) {
    const ExtendedOutputs extended = follow(*node, names);
    if (!extended) return std::nullopt;
    for (size_t output = 0; output < node->outputs.size(); ++output) {
      names.erase(node->outputs[output]);
      if (!node->outputs[output].empty() && std::ranges::count(*extended, output) > 0)
        names.insert(node->outputs[output]);
    }
  }
  std::vector<size_t> outputs;
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    if (names.contains(graph.outputs[output].name)) outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

bool only_appends(const onnx::Graph& body, size_t carried) {
  return 2 + carried < body.inputs.size() && follow(body, {body.inputs[2 + carried].name}) == std::vector{1 + carried};
}

}  // namespace ingot::frontend
