#include "verify/tensor_oracle.h"

#include <algorithm>
#include <set>
#include <utility>

#include "import/order.h"
#include "reference/evaluate.h"

namespace ingot::verification {
namespace {

/// Makes every tensor that is read an output, since only outputs keep their names through import.
Case with_all_outputs(Case given) {
  onnx::Graph& graph = given.model.graph;
  const std::vector<std::string> outputs = frontend::names_of(graph.outputs);
  const std::vector<const onnx::Node*> nodes = frontend::topological_order(graph.nodes, outputs);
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

ImportedCase import_with_names(const Rebuilder& rebuilder, const Case& given) {
  try {
    return rebuilder.import(with_all_outputs(given));
  } catch (const Error&) {
    return rebuilder.import(given);  // A tensor whose rank depends on a branch cannot be an output.
  }
}

}  // namespace

TensorOracle::TensorOracle(const Rebuilder& rebuilder, const Case& given, size_t budget_bytes)
    : budget_bytes_(budget_bytes) {
  ImportedCase start = import_with_names(rebuilder, given);
  graph_ = std::move(start.imported.graph);
  cache_.resize(graph_.value_count());
  is_named_.resize(graph_.value_count());
  sizes_ = sizes_of_inputs(graph_, start.inputs);
  for (size_t at = 0; at < start.inputs.size(); ++at) cache_[graph_.inputs()[at].id()] = start.inputs[at];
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
  const auto evaluate_and_cache = [&](const Node& node, std::span<const Tensor> operands) {
    std::vector<Tensor> results = reference::evaluate(node, operands, sizes_);
    for (int slot = 0; slot < std::ssize(results); ++slot) add_to_cache(node.output(slot), results[slot]);
    return results;
  };
  const bool defines_sizes = !std::exchange(has_all_sizes_, true);
  const reference::TensorTable values = reference::walk(graph_, {wanted, cache_, defines_sizes}, evaluate_and_cache);
  std::vector<Tensor> tensors;
  for (const Value value : wanted) tensors.push_back(values[value.id()].value());
  return tensors;
}

void TensorOracle::add_to_cache(Value value, const Tensor& tensor) {
  if (!is_named_[value.id()] || cache_[value.id()]) return;
  cache_[value.id()] = tensor;
  cache_order_.push_back(value.id());
  for (cache_bytes_ += tensor.byte_count(); cache_bytes_ > budget_bytes_; cache_order_.pop_front()) {
    cache_bytes_ -= std::exchange(cache_[cache_order_.front()], std::nullopt).value_or(Tensor()).byte_count();
  }
}

}  // namespace ingot::verification
