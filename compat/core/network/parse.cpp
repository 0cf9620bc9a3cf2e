// An ONNX model's nodes as layers.

#include <algorithm>

#include "base/text.h"
#include "compat/core/layers/operators.h"
#include "compat/core/network/definition.h"
#include "compat/core/plugins/registry.h"
#include "import/operators.h"
#include "import/order.h"

namespace ingot::compat {
namespace {

bool is_among(std::span<const char* const> names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

nv::LayerType layer_type_of(const onnx::Node& node) {
  using enum nv::LayerType;
  constexpr std::pair<nv::LayerType, std::string_view> others[] = {
      {kCONVOLUTION, " Conv "},
      {kDECONVOLUTION, " ConvTranspose "},
      {kCAST, " Cast "},
      {kLRN, " LRN "},
      {kPOOLING, " MaxPool AveragePool GlobalMaxPool GlobalAveragePool "},
      {kSCALE, " BatchNormalization "},
      {kSOFTMAX, " Softmax "},
      {kCONCATENATION, " Concat "},
      {kELEMENTWISE, " Sum "},
      {kSHUFFLE, " Reshape Transpose Flatten Squeeze Unsqueeze "},
      {kMATRIX_MULTIPLY, " MatMul Gemm "},
      {kREDUCE, " ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean "},
      {kTOPK, " TopK "},
      {kGATHER, " Gather GatherElements GatherND "},
      {kSCATTER, " ScatterElements ScatterND "},
      {kCONSTANT, " Constant "},
      {kIDENTITY, " Identity "},
      {kSLICE, " Slice Split "},
      {kSHAPE, " Shape "},
      {kPARAMETRIC_RELU, " PRelu "},
      {kRESIZE, " Resize Upsample "},
      {kSELECT, " Where "},
      {kEINSUM, " Einsum "},
      {kQUANTIZE, " QuantizeLinear "},
      {kDEQUANTIZE, " DequantizeLinear "},
      {kNON_ZERO, " NonZero "},
      {kNORMALIZATION, " LayerNormalization InstanceNormalization GroupNormalization "},
      {kGRID_SAMPLE, " GridSample "},
      {kNMS, " NonMaxSuppression "}};
  if (!node.domain.empty()) return kOTHER;
  if (is_among(activation_operators, node.op_type)) return kACTIVATION;
  if (is_among(elementwise_operators, node.op_type)) return kELEMENTWISE;
  if (is_among(unary_operators, node.op_type)) return kUNARY;
  for (const auto& [type, names] : others) {
    if (names.find(' ' + node.op_type + ' ') != std::string_view::npos) return type;
  }
  return kOTHER;
}

/// Keeps the settings that the node's operator and weights tell.
void describe_node(Layer& layer, const onnx::Node& node) {
  std::erase_if(layer.settings, [](const auto& entry) { return entry.first != "name" && entry.first != "metadata"; });
  const auto note = [&](const char* key, std::span<const char* const> names) {
    const auto found = std::ranges::find(names, node.op_type);
    if (found != names.end()) layer.settings[key] = int64_t{found - names.begin()};
  };
  note("type", activation_operators);
  note("op", elementwise_operators);
  note("op", unary_operators);
  note("op", reduce_operators);
  if (layer.type != nv::LayerType::kCONVOLUTION || !layer.has_input(1) || !layer.inputs[1]->constant) return;
  const Shape& kernel = layer.inputs[1]->constant->shape();
  if (kernel.size() < 3) return;
  layer.settings["num_output_maps"] = kernel[0];
  layer.settings["kernel_size_nd"] = Shape(kernel.begin() + 2, kernel.end());
  const auto copy = [&]<typename Value>(const char* key, const char* attribute, const Value& preset) {
    const auto found = node.attributes.find(attribute);
    const auto* value = found == node.attributes.end() ? nullptr : std::get_if<Value>(&found->second);
    layer.settings[key] = value != nullptr ? *value : preset;
  };
  copy("num_groups", "group", int64_t{1});
  copy("stride_nd", "strides", Shape(kernel.size() - 2, 1));
  copy("dilation_nd", "dilations", Shape(kernel.size() - 2, 1));
}

/// As in TensorRT, a creator serves what is no ONNX operator. So it also replaces a plugin that Ingot has built in.
bool may_use_creator(const frontend::OperatorSet& operators, const onnx::Node& node) {
  if (operators.find_plugin(node) != nullptr) return false;
  const frontend::Operator* known = operators.find_operator(node, operators.opset_of());
  return known == nullptr || known->first_opset == frontend::any_domain;
}

/// What the node, its subgraphs or its function need and Ingot lacks; empty if nothing.
std::string lacks_of(const onnx::Model& model, const frontend::OperatorSet& operators, const onnx::Node& node,
                     const std::vector<Plugin>& plugins) {
  const auto is_graph = [](const auto& entry) {
    return std::holds_alternative<std::shared_ptr<const onnx::Graph>>(entry.second);
  };
  const bool is_simple = operators.find_function(node) == nullptr && std::ranges::none_of(node.attributes, is_graph);
  if (is_simple && operators.supports(node)) return {};
  onnx::Model alone = {.opsets = model.opsets, .graph = {.nodes = {node}}, .functions = model.functions};
  for (const std::string& output : node.outputs) {
    if (!output.empty()) alone.graph.outputs.push_back({output});
  }
  return frontend::OperatorSet(alone, &plugins).list_unsupported();
}

/// A node names the inputs that give an IPluginV3 only their values. Returns how many there are.
size_t move_shape_inputs_last(const onnx::Node& node, std::vector<NetworkTensor*>& inputs) {
  const auto found = node.attributes.find("tensorrt_plugin_shape_input_indices");
  const Shape* positions = found == node.attributes.end() ? nullptr : std::get_if<Shape>(&found->second);
  if (positions == nullptr) return 0;
  std::vector<NetworkTensor*> data, shapes;
  for (int64_t at = 0; at < std::ssize(inputs); ++at)
    (std::ranges::count(*positions, at) > 0 ? shapes : data).push_back(inputs[at]);
  std::ranges::copy(shapes, std::ranges::copy(data, inputs.begin()).out);
  return shapes.size();
}

}  // namespace

std::vector<UnsupportedNode> Definition::parse(onnx::Model model) {
  if (parsed || !layers.empty()) refuse("the network holds a model already", "create a network for each model");
  if (has_implicit_batch) refuse("an ONNX model states its batch", "create the network with kEXPLICIT_BATCH");
  const auto needed = frontend::topological_order(model.graph.nodes, frontend::names_of(model.graph.outputs));
  const std::set<const onnx::Node*> is_needed(needed.begin(), needed.end());
  forget_all();

  std::map<std::string, NetworkTensor*, std::less<>> by_name;
  const auto tensor = [&](std::string_view own_name) {
    NetworkTensor*& found = by_name[std::string(own_name)];
    if (found == nullptr) found = &tensors.emplace_back(*this, std::string(own_name));
    found->is_parsed = true;
    return found;
  };
  for (const onnx::Initializer& initializer : model.graph.initializers)
    tensor(initializer.name)->constant = initializer.value;
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    tensor(output.name)->declared = output;
    mark_output(*tensor(output.name));
  }
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (tensor(input.name)->constant) continue;
    inputs.push_back(tensor(input.name));
    inputs.back()->is_input = true;
    inputs.back()->declared = input;
  }

  const std::vector<Plugin> plugins = Registry::instance().native_plugins();
  const frontend::OperatorSet operators(model, &plugins);
  std::vector<UnsupportedNode> unsupported;
  for (const onnx::Node& node : model.graph.nodes) {
    const std::string own_name = node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
    std::shared_ptr<PluginObject> plugin;
    try {
      if (may_use_creator(operators, node)) plugin = Registry::instance().create_for(node, own_name);
      if (plugin && plugin->output_count() < std::ssize(node.outputs)) {
        fail(Code::plugin, "{} has {} outputs, not {}", plugin->label(), plugin->output_count(), node.outputs.size());
      }
      const std::string lacks = plugin || !is_needed.contains(&node) ? "" : lacks_of(model, operators, node, plugins);
      if (!lacks.empty()) {
        fail(Code::unsupported,
             Remedy{"export the model with the operators in docs/operators.md, or register a plugin"}, "unsupported {}",
             lacks);
      }
    } catch (const Error& error) {
      plugin = nullptr;
      unsupported.push_back({static_cast<int>(layers.size()), own_name, node.op_type,
                             error.code() == Code::unsupported ? error : current_error("node " + quote(own_name))});
    }
    Layer& layer =
        new_layer(plugin ? plugin->layer_type() : layer_type_of(node), {}, plugin ? plugin->output_count() : 0);
    layer.settings["name"] = own_name;
    for (const std::string& input : node.inputs) layer.inputs.push_back(input.empty() ? nullptr : tensor(input));
    for (size_t at = 0; at < node.outputs.size(); ++at) {
      if (node.outputs[at].empty()) continue;
      (plugin ? layer.outputs[at] : layer.outputs.emplace_back()) = tensor(node.outputs[at]);
      tensor(node.outputs[at])->producer = &layer;
    }
    if (plugin) {
      std::erase(layer.inputs, nullptr);
      layer.plugin = std::move(plugin);
      layer.shape_inputs = move_shape_inputs_last(node, layer.inputs);
      continue;
    }
    onnx::Node inner = node;
    inner.inputs.clear();
    for (const std::string_view outer : frontend::names_read(inner)) {
      if (!outer.empty()) layer.captured.emplace(outer, tensor(outer));
    }
    layer.node = node;
    describe_node(layer, node);
  }
  model.graph = {model.graph.name};
  parsed = std::move(model);
  return unsupported;
}

}  // namespace ingot::compat
