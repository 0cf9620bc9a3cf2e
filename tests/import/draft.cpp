#include "import/draft.h"

#include "base/text.h"
#include "graph/verify.h"
#include "reference/evaluate.h"

namespace ingot::test {

std::string Draft::input(const std::string& name, const std::string& shape, DataType type) {
  std::vector<onnx::Dimension> dims;
  for (const std::string& dim : split(shape, ',')) {
    if (dim.empty()) continue;
    dims.push_back(std::isdigit(dim[0]) != 0 ? onnx::Dimension{std::stoll(dim)} : onnx::Dimension{{}, dim});
  }
  model.graph.inputs.push_back({name, type, dims});
  return name;
}

std::string Draft::constant(const Tensor& value) {
  auto& initializers = model.graph.initializers;
  initializers.push_back({"c" + std::to_string(initializers.size()), value});
  return initializers.back().name;
}

std::string Draft::node(const std::string& op_type, std::vector<std::string> inputs, Attributes attributes) {
  std::string name = "n" + std::to_string(model.graph.nodes.size());
  model.graph.nodes.push_back({op_type, std::move(inputs), {name}, std::move(attributes)});
  model.graph.outputs = {{name}};
  return name;
}

Imported Draft::import(const ImportOptions& options) const {
  Imported imported = std::get<Imported>(import_model(model, options));
  verify(imported.graph);
  return imported;
}

Tensor Draft::run(const std::vector<Tensor>& inputs) const {
  return reference::evaluate(import().graph, inputs).at(0);
}

std::vector<std::string> kinds_in(const Graph& graph) {
  std::vector<std::string> kinds;
  for (const Node& node : graph.nodes()) {
    if (std::holds_alternative<op::Input>(node.op) || std::holds_alternative<op::Constant>(node.op)) continue;
    kinds.emplace_back(name_of(node.op));
  }
  return kinds;
}

std::string output_type(const Graph& graph) {
  return to_string(graph.outputs().at(0).value.type());
}

}  // namespace ingot::test
