#pragma once

#include "import/node_context.h"
#include "plugin/definition.h"

namespace ingot::frontend {

constexpr int latest_opset = 27;

using Importer = Outputs (*)(NodeContext&);

/// One row of the operator table.
struct Operator {
  std::string_view name;  ///< With its domain and a dot before it, unless that is the standard one.
  int first_opset;
  Importer import;
  std::string_view limit = {};  ///< For the documentation.
  int last_opset = latest_opset;
};

/// The `first_opset` of a TensorRT plugin, which is accepted in any domain.
constexpr int any_domain = 0;

struct Family {
  std::string_view title;
  std::span<const Operator> operators;
};

Family activation_operators();
Family arithmetic_operators();
Family attention_operators();
Family control_operators();
Family convolution_operators();
Family detection_operators();
Family generator_operators();
Family indexing_operators();
Family linear_algebra_operators();
Family loss_operators();
Family ml_feature_operators();
Family ml_linear_operators();
Family ml_tree_operators();
Family movement_operators();
Family normalization_operators();
Family onnx_runtime_activation_operators();
Family onnx_runtime_attention_operators();
Family onnx_runtime_expert_operators();
Family onnx_runtime_layer_operators();
Family onnx_runtime_linear_attention_operators();
Family onnx_runtime_normalization_operators();
Family onnx_runtime_position_operators();
Family onnx_runtime_quantized_operators();
Family onnx_runtime_tensor_operators();
Family onnx_runtime_weight_only_operators();
Family pooling_operators();
Family quantization_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family resize_operators();
Family sampling_operators();
Family search_operators();
Family sequence_operators();
Family shape_operators();
Family signal_operators();
Family tensorrt_operators();
Family withdrawn_operators();

std::vector<Family> operator_families();
/// Runs another operator's importer on the node's items and attributes.
Outputs import_as(std::string_view op_type, NodeContext& node);

/// What a node runs: a plugin, else one of the model's functions, else an operator.
class OperatorSet {
 public:
  /// Both outlive it, and the plugins may change meanwhile.
  explicit OperatorSet(const onnx::Model& model, const std::vector<Plugin>* plugins = nullptr);

  const Operator* find_operator(const onnx::Node& node, int opset) const;
  /// A plugin's, or the model's.
  const onnx::Function* find_function(const onnx::Node& node) const;
  std::shared_ptr<const PluginDefinition> find_plugin(const onnx::Node& node) const;
  /// Of a node of the model's own graph.
  bool supports(const onnx::Node& node) const {
    return find_plugin(node) || find_function(node) || find_operator(node, opset_of());
  }
  /// The version of the standard operator set that the model, or one of its functions, is written in.
  int opset_of(const onnx::Function* function = nullptr) const;

  /// Every unsupported operator that the model's outputs need, as "operator: ..."; empty if there is none.
  std::string list_unsupported() const;
  /// Throws one error with that list.
  void refuse_unsupported() const;
  /// The plugins that the model's outputs need, other than ONNX functions, in the order in which they were given.
  std::vector<PluginName> used_plugins() const;

 private:
  /// For a node inside a function, `call` is the model's node that leads there.
  using NodeVisitor = std::function<void(const onnx::Node&, int opset, const onnx::Node* call)>;

  /// Visits what the outputs need, inside subgraphs and functions too, but not the calls of those functions.
  void for_each_needed_node(const NodeVisitor& visit) const;
  std::string unsupported_text(const onnx::Node& node, int opset) const;

  const onnx::Model& model_;
  const std::vector<Plugin>* plugins_;
  std::map<std::string_view, const Operator*> operators_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const onnx::Function*> functions_;
};

/// How to export a model without the operators that `list_unsupported` named, if that is known.
std::optional<std::string> way_around(std::string_view unsupported);

/// Throws `unsupported` if the node uses that feature of its operator.
void refuse_feature(bool is_used, std::string_view feature);

/// The tables of docs/operators.md.
std::string operator_tables();

/// Runs an importer on float32 in place of 16-bit floats, so that only its results are rounded.
Outputs import_in_float32(NodeContext& node, Importer import);

template <Importer import>
Outputs in_float32(NodeContext& node) {
  return import_in_float32(node, import);
}

}  // namespace ingot::frontend
