#include "import/operators.h"

#include <algorithm>

#include "base/text.h"
#include "import/order.h"
#include "plugin/matching.h"

namespace ingot::frontend {
namespace {

std::string opsets_text(const Operator& op) {
  if (op.first_opset == any_domain) return "any";
  if (op.first_opset == op.last_opset) return std::to_string(op.first_opset);
  return fmt::format("{} to {}", op.first_opset, op.last_opset);
}

/// For operators that an export can do without, by a part of their names.
constexpr std::pair<std::string_view, std::string_view> ways_around[] = {
    // The file does not say in which blocks its weights are laid out.
    {"\"com.microsoft.nchwc.", "these suit only the CPU that optimised the model; save it at ORT_ENABLE_EXTENDED"},
    {"\"ai.onnx.ml.ZipMap\"", "export it with the option zipmap=False, so that its scores are a tensor"},
    {"BeamSearch\"", "export the model without the search around it (docs/generation.md)"},
    {"\"com.microsoft.GreedySearch\"", "export the decoder alone, and use `ingot generate`"},
    {"\"com.microsoft.Sampling\"", "export the decoder alone, and use `ingot generate`"},
};

/// Nodes that are yet to be checked.
struct Unchecked {
  std::vector<const onnx::Node*> nodes;
  int opset;
  const onnx::Node* call = nullptr;  ///< The model's node whose function holds them.
};

}  // namespace

std::vector<Family> operator_families() {
  return {arithmetic_operators(),
          activation_operators(),
          generator_operators(),
          shape_operators(),
          movement_operators(),
          indexing_operators(),
          reduction_operators(),
          search_operators(),
          normalization_operators(),
          linear_algebra_operators(),
          convolution_operators(),
          pooling_operators(),
          resize_operators(),
          sampling_operators(),
          detection_operators(),
          attention_operators(),
          recurrent_operators(),
          control_operators(),
          sequence_operators(),
          quantization_operators(),
          onnx_runtime_activation_operators(),
          onnx_runtime_attention_operators(),
          onnx_runtime_position_operators(),
          onnx_runtime_linear_attention_operators(),
          onnx_runtime_layer_operators(),
          onnx_runtime_expert_operators(),
          onnx_runtime_normalization_operators(),
          onnx_runtime_quantized_operators(),
          onnx_runtime_weight_only_operators(),
          onnx_runtime_tensor_operators(),
          ml_feature_operators(),
          ml_linear_operators(),
          ml_tree_operators(),
          signal_operators(),
          loss_operators(),
          random_operators(),
          tensorrt_operators(),
          withdrawn_operators()};
}

Outputs import_as(std::string_view op_type, NodeContext& node) {
  for (const Family& family : operator_families()) {
    const auto found = std::ranges::find(family.operators, op_type, &Operator::name);
    if (found != family.operators.end()) return found->import(node);
  }
  fail(Code::internal, "there is no operator {}", op_type);
}

OperatorSet::OperatorSet(const onnx::Model& model, const std::vector<Plugin>* plugins)
    : model_(model), plugins_(plugins) {
  for (const Family& family : operator_families()) {
    for (const Operator& op : family.operators) operators_[op.name] = &op;
  }
  for (const onnx::Function& function : model.functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

const Operator* OperatorSet::find_operator(const onnx::Node& node, int opset) const {
  if (!node.domain.empty()) {
    if (const auto own = operators_.find(node.domain + "." + node.op_type); own != operators_.end()) return own->second;
  }
  const auto found = operators_.find(node.op_type);
  if (found == operators_.end()) return nullptr;
  const Operator& op = *found->second;
  const bool is_standard = node.domain.empty() && op.first_opset <= opset && opset <= op.last_opset;
  return is_standard || op.first_opset == any_domain ? &op : nullptr;
}

std::shared_ptr<const PluginDefinition> OperatorSet::find_plugin(const onnx::Node& node) const {
  return plugins_ == nullptr ? nullptr : ingot::find_plugin(*plugins_, model_, node);
}

const onnx::Function* OperatorSet::find_function(const onnx::Node& node) const {
  if (const auto plugin = find_plugin(node)) return plugin->function ? &*plugin->function : nullptr;
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

int OperatorSet::opset_of(const onnx::Function* function) const {
  const onnx::Opsets& opsets = function != nullptr && function->opsets.contains("") ? function->opsets : model_.opsets;
  const auto found = opsets.find("");
  if (found == opsets.end()) {
    if (!opsets.empty()) return latest_opset;  // The model uses other domains alone.
    fail(Code::invalid_model, Remedy{"export it again"}, "the model names no operator set, so it may be truncated");
  }
  if (found->second < 1 || found->second > latest_opset) {
    fail(Code::unsupported, Remedy{fmt::format("export it with opset {} or lower", latest_opset)},
         "the model uses opset {}, and Ingot knows 1 to {}", found->second, latest_opset);
  }
  return static_cast<int>(found->second);
}

std::string OperatorSet::unsupported_text(const onnx::Node& node, int opset) const {
  std::string text = quote(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
  if (const auto known = operators_.find(node.op_type); node.domain.empty() && known != operators_.end()) {
    text += fmt::format(" in opset {} (it exists in {})", opset, opsets_text(*known->second));
  }
  if (const auto other = plugins_ ? ingot::find_plugin(*plugins_, node.domain, node.op_type, {}) : nullptr) {
    text += fmt::format(" in version {} (the plugin has version {})", *wanted_version(model_, node), other->version);
  }
  return text;
}

void OperatorSet::for_each_needed_node(const NodeVisitor& visit) const {
  std::set<const onnx::Function*> called;
  std::vector<Unchecked> pending = {
      {topological_order(model_.graph.nodes, names_of(model_.graph.outputs)), opset_of()}};
  while (!pending.empty()) {
    const Unchecked next = std::move(pending.back());
    pending.pop_back();
    for (const onnx::Node* node : next.nodes) {
      for (const auto& [name, attribute] : node->attributes) {
        const auto* graph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
        if (graph != nullptr)
          pending.push_back({topological_order((*graph)->nodes, names_of((*graph)->outputs)), next.opset, next.call});
      }
      if (const onnx::Function* function = find_function(*node)) {
        if (!called.insert(function).second) continue;
        pending.push_back({topological_order(function->nodes, function->outputs), opset_of(function),
                           next.call != nullptr ? next.call : node});
      } else {
        visit(*node, next.opset, next.call);
      }
    }
  }
}

std::vector<PluginName> OperatorSet::used_plugins() const {
  if (plugins_ == nullptr || plugins_->empty()) return {};
  std::set<std::shared_ptr<const PluginDefinition>> used;
  for_each_needed_node([&](const onnx::Node& node, int, const onnx::Node*) { used.insert(find_plugin(node)); });
  std::vector<PluginName> names;
  for (const Plugin& plugin : *plugins_) {
    const auto& definition = PluginDefinition::of(plugin);
    if (used.erase(definition) > 0) names.push_back({definition->domain, definition->name, definition->version});
  }
  return names;
}

std::string OperatorSet::list_unsupported() const {
  std::map<std::string, std::vector<std::string>> unsupported;
  for_each_needed_node([&](const onnx::Node& node, int opset, const onnx::Node* call) {
    if (find_plugin(node) || find_operator(node, opset)) return;
    unsupported[unsupported_text(node, opset)].push_back(node_label(node, call));
  });
  if (unsupported.empty()) return {};
  const std::string list = join(unsupported, "; ", [](const auto& entry) {
    const auto& [name, nodes] = entry;
    return fmt::format("{} at node {}{}", name, nodes[0],
                       nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
  });
  return fmt::format("{}: {}", unsupported.size() == 1 ? "operator" : "operators", list);
}

void OperatorSet::refuse_unsupported() const {
  const std::string list = list_unsupported();
  if (list.empty()) return;
  const std::string preset =
      "export the model with the operators in docs/operators.md, or give these as functions or plugins "
      "(docs/plugins.md)";
  fail(Code::unsupported, Remedy{way_around(list).value_or(preset)}, "unsupported {}", list);
}

std::optional<std::string> way_around(std::string_view unsupported) {
  for (const auto& [name, remedy] : ways_around) {
    if (unsupported.find(name) != std::string_view::npos) return std::string(remedy);
  }
  return std::nullopt;
}

void refuse_feature(bool is_used, std::string_view feature) {
  if (is_used) fail(Code::unsupported, Remedy{"export the model without it"}, "{} is not supported", feature);
}

std::string operator_tables() {
  std::string text;
  for (const Family& family : operator_families()) {
    text += fmt::format("\n## {}\n\n| operator | opsets | notes and limits |\n|---|---|---|\n", family.title);
    for (const Operator& op : family.operators) {
      text += fmt::format("| {} | {} | {} |\n", op.name, opsets_text(op), op.limit);
    }
  }
  return text;
}

Outputs import_in_float32(NodeContext& node, Importer import) {
  const DataType half_type = node.input(0).type();
  if (!is_half(half_type)) return import(node);
  for (Item& input : node.items()) input.tensor = promoted(input.tensor);
  Outputs outputs = import(node);
  for (Item& output : outputs.items) {
    if (output.tensor && output.tensor.type() == DataType::float32) output.tensor = cast(output.tensor, half_type);
  }
  return outputs;
}

}  // namespace ingot::frontend
