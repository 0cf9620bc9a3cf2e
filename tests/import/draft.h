#pragma once

#include "import/import.h"

namespace ingot::test {

/// An ONNX model, written node by node. Each method returns the name of what it adds.
class Draft {
 public:
  using Attributes = std::map<std::string, onnx::Attribute>;

  /// `shape` is as in "batch,3,?".
  std::string input(const std::string& name, const std::string& shape, DataType type = DataType::float32);
  std::string constant(const Tensor& value);
  std::string integers(const Shape& values) { return constant(Tensor::from({std::ssize(values)}, values)); }
  /// Its result is the model's output until another node is added.
  std::string node(const std::string& op_type, std::vector<std::string> inputs, Attributes attributes = {});

  Imported import(const ImportOptions& options = {}) const;
  Tensor run(const std::vector<Tensor>& inputs) const;

  onnx::Model model = {.opsets = {{"", 20}}};
};

/// The kinds of a graph's nodes, but for inputs and constants.
std::vector<std::string> kinds_in(const Graph& graph);
std::string output_type(const Graph& graph);

}  // namespace ingot::test
