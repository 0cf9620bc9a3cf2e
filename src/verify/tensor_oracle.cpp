#include "verify/tensor_oracle.h"

#include <algorithm>
#include <set>
#include <utility>

#include "import/order.h"
#include "reference/evaluate.h"

namespace ingot::verification {
namespace {

/// Every tensor that is read becomes an output, which is how it keeps its name through the import.
Case with_all_outputs(Case given) {
  onnx::Graph& graph = given.model.graph;
  const std::vector<std::string> outputs = frontend::names_of(graph.outputs);
  const std::vector<const onnx::Node*> nodes = frontend::running_order(graph.nodes, outputs);
  std::set<std::string_view> read;
  for (const onnx::Node* node : nodes) std::ranges::copy(frontend::names_read(*node), std::inserter(read, read.end()));
  for (const std::string& output : outputs) read.erase(output);
  for (const onnx::Node* node : nodes) {
    for (const std::string& name : node->outputs) {
      if (!name.empty() && read.contains(name)) graph.outputs.push_back({name});
    }
  }
  return given;
}

ImportedCase import_with_names(const Workbench& workbench, const Case& given) {
  try {
    return workbench.import(with_all_outputs(given));
  } catch (const Error&) {
    return workbench.import(given);  // A tensor whose rank depends on a branch cannot be an output.
  }
}

}  // namespace

TensorOracle::TensorOracle(const Workbench& workbench, const Case& given, size_t budget_bytes)
    : budget_bytes_(budget_bytes) {
  ImportedCase start = import_with_names(workbench, given);
  graph_ = std::move(start.imported.graph);
  held_.resize(graph_.value_count());
  is_named_.resize(graph_.value_count());
  sizes_ = sizes_of_inputs(graph_, start.inputs);
  for (size_t at = 0; at < start.inputs.size(); ++at) held_[graph_.inputs()[at].id()] = start.inputs[at];
  for (const Output& output : graph_.outputs()) {
    named_[output.name] = output.value;
    is_named_[output.value.id()] = !output.value.as<op::Constant>();
  }
  for (const Node& node : graph_.nodes()) {
    varies_.push_back(std::holds_alternative<op::Input>(node.op) ||
                      std::ranges::any_of(node.inputs, [&](Value input) { return varies_[input.node().id]; }));
  }
}

std::vector<Tensor> TensorOracle::values_of(const std::vector<std::string>& names) {
  Values wanted;
  for (const std::string& name : names) wanted.push_back(named_.at(name));
  const auto evaluate_and_remember = [&](const Node& node, std::span<const Tensor> operands) {
    std::vector<Tensor> results = reference::evaluate(node, operands, sizes_);
    for (int slot = 0; slot < std::ssize(results); ++slot) remember(node.output(slot), results[slot]);
    return results;
  };
  const bool defines_sizes = !std::exchange(has_all_sizes_, true);
  const reference::TensorTable values = reference::walk(graph_, {wanted, held_, defines_sizes}, evaluate_and_remember);
  std::vector<Tensor> tensors;
  for (const Value value : wanted) tensors.push_back(values[value.id()].value());
  return tensors;
}

void TensorOracle::remember(Value value, const Tensor& tensor) {
  if (!is_named_[value.id()] || held_[value.id()]) return;
  held_[value.id()] = tensor;
  held_order_.push_back(value.id());
  for (held_bytes_ += tensor.byte_count(); held_bytes_ > budget_bytes_; held_order_.pop_front()) {
    held_bytes_ -= std::exchange(held_[held_order_.front()], std::nullopt).value_or(Tensor()).byte_count();
  }
}

}  // namespace ingot::verification
