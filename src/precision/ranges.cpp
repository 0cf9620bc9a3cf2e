#include "precision/ranges.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "import/order.h"

namespace ingot::calibration {
namespace {

bool is_among(const onnx::Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op_type) != types.end();
}

bool is_layer(const onnx::Node& node) {
  return is_among(node, {"Conv", "Gemm", "MatMul"}) && node.inputs.size() >= 2 && !node.outputs.empty();
}

bool fits_an_epilogue(const onnx::Node& node) {
  return is_among(node, {"Add", "BatchNormalization", "Clip", "HardSwish", "Identity", "LeakyRelu", "Mul", "Relu",
                         "Sigmoid", "Sum"});
}

/// A node, and for one within a function the model's node that leads there.
struct PlacedNode {
  const onnx::Node* node;
  const onnx::Node* call = nullptr;

  std::string label() const { return frontend::node_label(*node, call); }
  auto operator<=>(const PlacedNode&) const = default;
};
using NodeVisitor = std::function<void(const PlacedNode&)>;

/// The nodes of a branch or a loop, or of the function that the node calls.
std::vector<PlacedNode> nodes_within(const onnx::Model& model, const PlacedNode& outer) {
  std::vector<PlacedNode> within;
  const auto add = [&](const std::vector<onnx::Node>& nodes, const onnx::Node* call) {
    for (const onnx::Node& inner : nodes) within.push_back({&inner, call});
  };
  for (const auto& [name, attribute] : outer.node->attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute))
      add((*graph)->nodes, outer.call);
  }
  for (const onnx::Function& function : model.functions) {
    if (function.name != outer.node->op_type || function.domain != outer.node->domain) continue;
    add(function.nodes, outer.call != nullptr ? outer.call : outer.node);
  }
  return within;
}

/// Visits, once each, the nodes at any depth within `outer`. Their tensors cannot be observed.
void for_each_inner_node(const onnx::Model& model, const PlacedNode& outer, const NodeVisitor& visit) {
  std::vector<PlacedNode> pending = {outer};
  std::set<PlacedNode> seen;
  for (size_t next = 0; next < pending.size(); ++next) {
    for (const PlacedNode& inner : nodes_within(model, pending[next])) {
      if (!seen.insert(inner).second) continue;
      visit(inner);
      pending.push_back(inner);
    }
  }
}

void for_each_node(const onnx::Model& model, const NodeVisitor& visit) {
  for (const onnx::Node& node : model.graph.nodes) {
    visit({&node});
    for_each_inner_node(model, {&node}, visit);
  }
}

const std::string& name_of(const onnx::Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

/// Nodes may share a label. If their values differ the label gets none, since one's range could ruin the other.
template <typename Fact>
void note_fact(std::map<std::string, Fact>& by_name, const std::string& name, const Fact& fact) {
  const auto entry = by_name.emplace(name, fact).first;
  if (entry->second != fact) entry->second = {};
}

ChannelAxis channel_axis_of(const onnx::Node& layer) {
  if (layer.op_type == "Conv") return ChannelAxis::second;
  const auto transposes = layer.attributes.find("transA");
  const auto* flag = transposes == layer.attributes.end() ? nullptr : std::get_if<int64_t>(&transposes->second);
  return flag != nullptr && *flag != 0 ? ChannelAxis::unknown : ChannelAxis::last;
}

}  // namespace

bool has_quantizers(const onnx::Model& model) {
  const auto quantizes = [](const onnx::Node& node) {
    return node.op_type.ends_with("uantizeLinear") || node.op_type.starts_with("QLinear");
  };
  bool found = false;
  for_each_node(model, [&](const PlacedNode& each) { found = found || quantizes(*each.node); });
  return found;
}

std::map<std::string, ChannelAxis> observed_tensors(const onnx::Model& model) {
  std::map<std::string, ChannelAxis> observed;
  std::set<std::string> varying;
  std::set<std::string> convolved;
  for (const onnx::ValueInfo& input : model.graph.inputs) varying.insert(input.name);
  for (const onnx::Initializer& initializer : model.graph.initializers) varying.erase(initializer.name);
  const auto is_varying = [&](const std::string& name) { return varying.contains(name); };
  const auto is_convolved = [&](const std::string& name) { return convolved.contains(name); };

  for (const onnx::Node* node :
       frontend::topological_order(model.graph.nodes, frontend::names_of(model.graph.outputs))) {
    const std::vector<std::string>& inputs = node->inputs;
    if (is_layer(*node) && !is_varying(inputs[1])) note_fact(observed, inputs[0], channel_axis_of(*node));
    if (is_among(*node, {"Add", "Sum"}) && std::ranges::all_of(inputs, is_convolved)) {
      for (const std::string& input : inputs) note_fact(observed, input, ChannelAxis::second);
    }
    for (const std::string& output : node->outputs) {
      if (!output.empty() && std::ranges::any_of(inputs, is_varying)) varying.insert(output);
      if (node->op_type == "Conv" || (fits_an_epilogue(*node) && std::ranges::any_of(inputs, is_convolved))) {
        convolved.insert(output);
      }
    }
  }
  return observed;
}

std::set<std::string> tensors_around_layers(const onnx::Model& model) {
  std::set<std::string> operands;
  std::set<std::string> results;
  std::set<std::string> stored;
  for (const onnx::Initializer& initializer : model.graph.initializers) stored.insert(initializer.name);
  const auto is_result = [&](const std::string& name) { return results.contains(name); };
  for (const onnx::Node* node :
       frontend::topological_order(model.graph.nodes, frontend::names_of(model.graph.outputs))) {
    if (is_layer(*node) && !stored.contains(node->inputs[0])) operands.insert(node->inputs[0]);
    const bool multiplies = is_layer(*node) || is_among(*node, {"ConvTranspose", "Einsum"});
    if (multiplies || (fits_an_epilogue(*node) && std::ranges::any_of(node->inputs, is_result))) {
      results.insert(node->outputs[0]);
    }
  }
  results.merge(operands);
  return results;
}

void check_ranges(const onnx::Model& model, const Ranges& ranges) {
  std::set<std::string_view> tensors;
  for (const onnx::ValueInfo& input : model.graph.inputs) tensors.insert(input.name);
  for (const onnx::Initializer& initializer : model.graph.initializers) tensors.insert(initializer.name);
  for (const onnx::Node& node : model.graph.nodes) tensors.insert(node.outputs.begin(), node.outputs.end());
  std::vector<std::string> strangers;
  size_t known = 0;
  for (const auto& [name, range] : ranges) {
    const bool is_generated = name.starts_with("(Unnamed Layer") || name.find("ONNXTRT_") != std::string::npos;
    if (tensors.contains(name)) ++known;
    if (!tensors.contains(name) && !is_generated) strangers.push_back(name);
  }
  const Remedy remedy = {"calibrate this model on a folder of samples"};
  // Exporters number their tensors, so two models share a few names by chance, and one's own cache lacks none.
  if (strangers.size() > known / 4) {
    fail(Code::invalid_argument, remedy,
         "the calibration cache is for another model: this one lacks {} of its {} tensors, such as {}",
         strangers.size(), strangers.size() + known, quote(strangers.front()));
  }
  const std::map<std::string, ChannelAxis> needed = observed_tensors(model);
  if (!needed.empty() &&
      std::ranges::none_of(needed, [&](const auto& tensor) { return ranges.contains(tensor.first); })) {
    fail(Code::invalid_argument, remedy, "the calibration cache has no range for any layer's input, such as {}",
         quote(needed.begin()->first));
  }
}

std::map<std::string, std::string> node_names(const onnx::Model& model) {
  std::map<std::string, std::string> names;
  for_each_node(model, [&](const PlacedNode& each) { names[each.label()] = name_of(*each.node); });
  return names;
}

bool names_layer(const std::string& pattern, const std::string& name) {
  return pattern == name || matches_glob(pattern, name);
}

passes::LayerSettings describe_layers(const onnx::Model& model, const BuildOptions& options, const Ranges& ranges) {
  passes::LayerSettings layers;
  const auto keep = [&](const PlacedNode& kept) {
    const std::string label = kept.label();
    layers.float_layers[label] = "it was named in float_layers, or kept to limit the error";
    if (!passes::is_quantized(options.precision) || !is_layer(*kept.node)) layers.fp32_nodes.insert(label);
  };
  for_each_node(model, [&](const PlacedNode& each) {
    const auto names_it = [&](const std::string& pattern) { return names_layer(pattern, name_of(*each.node)); };
    if (std::ranges::none_of(options.float_layers, names_it)) return;
    keep(each);
    for_each_inner_node(model, each, keep);
  });
  if (ranges.empty()) return layers;
  for (const onnx::Node& node : model.graph.nodes) {
    const std::string label = frontend::node_label(node);
    const auto note = [&](const std::string& tensor, auto& largest, auto& channels) {
      const TensorRange range = ranges.contains(tensor) ? ranges.at(tensor) : TensorRange();
      note_fact(largest, label, static_cast<float>(range.amax));
      note_fact(channels, label, range.channels);
    };
    if (is_layer(node)) note(node.inputs[0], layers.input_ranges, layers.input_channels);
    if (node.outputs.size() == 1) note(node.outputs[0], layers.result_ranges, layers.result_channels);
  }
  for (const onnx::Node& node : model.graph.nodes) {
    for_each_inner_node(model, {&node}, [&](const PlacedNode& inner) {
      layers.input_ranges.erase(inner.label());
      layers.result_ranges.erase(inner.label());
    });
  }
  return layers;
}

}  // namespace ingot::calibration
