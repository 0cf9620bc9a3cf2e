#pragma once

#include <ingot/tensor.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// An ONNX model in memory.

namespace ingot::onnx {

struct Graph;

/// A fixed size, a named one, or neither.
struct Dimension {
  std::optional<int64_t> size = {};
  std::string name = {};
};

struct ValueInfo {
  std::string name;
  std::optional<DataType> type = {};
  std::optional<std::vector<Dimension>> shape = {};
  bool is_optional = false;  ///< Of a model's input: it has ONNX's optional type.
};

struct Initializer {
  std::string name;
  Tensor value;
};

/// In a function's body, stands for an attribute of the call.
struct AttributeReference {
  std::string name;
  int onnx_type = 0;
};

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::shared_ptr<const Graph>, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, AttributeReference>;

struct Node {
  std::string op_type;
  std::vector<std::string> inputs;  ///< An empty name leaves out an optional one.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes = {};
  std::string name = {};
  std::string domain = {};
  std::string overload = {};  ///< Tells apart functions of one name.
};

struct Graph {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
};

/// Operator set versions by domain; the standard domain is "".
using Opsets = std::map<std::string, int64_t>;

struct Function {
  std::string name;
  std::string domain;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, std::optional<Attribute>> attributes;  ///< With their defaults.
  std::vector<Node> nodes;
  Opsets opsets;
  std::string overload = {};
};

struct Model {
  int64_t ir_version = 10;
  Opsets opsets;
  Graph graph;
  std::vector<Function> functions;
  std::string producer;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> external_files;  ///< The real paths that its external data was read from.
};

}  // namespace ingot::onnx
