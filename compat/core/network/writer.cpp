// The order in which layers are written, and their names.

#include "compat/core/network/writer.h"

#include <algorithm>

#include "base/text.h"
#include "compat/core/layers/layers.h"
#include "compat/core/plugins/plugin_table.h"
#include "compat/core/plugins/registry.h"

namespace ingot::compat {
namespace {

constexpr int64_t layers_opset = 24;
constexpr const char* function_domain = "tensorrt.layers";

onnx::Model empty_model_for(const Definition& network) {
  constexpr int64_t first_with_plain_initializers = 4;
  onnx::Model model = network.parsed.value_or(onnx::Model{.graph = {"network"}, .producer = "ingot"});
  model.ir_version = std::max(model.ir_version, first_with_plain_initializers);
  model.opsets.emplace("", layers_opset);
  return model;
}

/// Whether the way that layers use the operator has meant the same since opset 7.
bool is_stable(const std::string& op_type) {
  constexpr std::string_view stable =
      " Conv ConvTranspose Gemm MatMul Add Sub Mul Div Relu LeakyRelu Sigmoid Tanh Transpose Concat Identity Cast ";
  return stable.find(' ' + op_type + ' ') != std::string_view::npos;
}

void rename_reads(onnx::Node& node, const std::map<Name, Name>& names) {
  const auto rename = [&](Name& name) {
    if (const auto found = names.find(name); found != names.end()) name = found->second;
  };
  std::ranges::for_each(node.inputs, rename);
  for (auto& [key, attribute] : node.attributes) {
    auto* subgraph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
    if (subgraph == nullptr) continue;
    auto copy = std::make_shared<onnx::Graph>(**subgraph);
    for (onnx::Node& inner : copy->nodes) rename_reads(inner, names);
    for (onnx::ValueInfo& output : copy->outputs) rename(output.name);
    *subgraph = std::move(copy);
  }
}

}  // namespace

onnx::ValueInfo declaration_of(const Name& name, const Type& type) {
  std::vector<onnx::Dimension> dims;
  for (const Expr& size : type.shape) dims.push_back({size.constant(), size.is_constant() ? "" : to_string(size)});
  return {name, type.element, dims};
}

GrowingGraph::GrowingGraph(onnx::Model start, const std::vector<Plugin>& plugins, GrowingGraph* outer)
    : model(std::move(start)), live(model, plugins, [outer](const std::string& name) {
        if (outer == nullptr) fail(Code::invalid_model, "no input, initializer or node provides it");
        return frontend::LiveImport::Outer{declaration_of(name, outer->type_of(name)), outer->constant(name)};
      }) {}

Type GrowingGraph::type_of(const Name& value) {
  live.notice_additions();
  imported_nodes = model.graph.nodes.size();
  return live.type_of(value);
}

std::optional<Tensor> GrowingGraph::constant(const Name& value) {
  type_of(value);
  return live.constant(value);
}

Writer::Writer(Definition& network, std::optional<Target> target)
    : network(network),
      target(std::move(target)),
      plugins(Registry::instance().native_plugins()),
      plugin_table(std::make_shared<PluginTable>()),
      main_(std::make_unique<GrowingGraph>(empty_model_for(network), plugins, nullptr)),
      main_frame_{main_.get()} {}

Writer::~Writer() = default;

std::unique_ptr<GrowingGraph> Writer::new_subgraph() {
  return std::make_unique<GrowingGraph>(empty_model_for(network), plugins, frame_->graph);
}

Name Writer::unique(const std::string& stem) {
  Name name = stem;
  while (!uses_of_names_.emplace(name, 0).second) name = fmt::format("{}#{}", stem, ++uses_of_names_[stem]);
  return name;
}

void Writer::reserve(const Name& name, const NetworkTensor* tensor) {
  if (!uses_of_names_.emplace(name, 0).second) {
    refuse("two of the network's inputs and outputs are called " + quote(name), "give each a name of its own");
  }
  if (tensor != nullptr) reserved_[tensor] = name;
}

Name Writer::name_for(const NetworkTensor& tensor) {
  const auto found = frame_ == &main_frame_ ? reserved_.find(&tensor) : reserved_.end();
  return found != reserved_.end() ? found->second : unique(tensor.name);
}

Name Writer::named(const Name& value, const Name& name, size_t first_node) {
  if (value == name) return name;
  std::vector<onnx::Node>& nodes = frame_->graph->model.graph.nodes;
  for (size_t at = std::max(first_node, frame_->graph->imported_nodes); at < nodes.size(); ++at) {
    const auto output = std::ranges::find(nodes[at].outputs, value);
    if (output == nodes[at].outputs.end()) continue;
    *output = name;
    while (++at < nodes.size()) rename_reads(nodes[at], {{value, name}});
    return name;
  }
  nodes.push_back({"Identity", {value}, {name}, {}, layer_ != nullptr ? layer_->name() : name});
  return name;
}

Names Writer::add(onnx::Node node, int outputs) {
  node.name = layer_ != nullptr ? layer_->name() : "";
  node.outputs.clear();
  for (int at = 0; at < outputs; ++at) node.outputs.push_back(unique(node.name + "/" + node.op_type));
  if (!node.domain.empty()) main_->model.opsets.emplace(node.domain, 1);
  return frame_->graph->model.graph.nodes.emplace_back(std::move(node)).outputs;
}

/// A function has an opset of its own.
onnx::Node Writer::as_call(onnx::Node node, int outputs) {
  onnx::Function function = {.name = fmt::format("{}_{}", node.op_type, functions.size()), .domain = function_domain};
  onnx::Node call = {.op_type = function.name, .domain = function_domain};
  for (Name& input : node.inputs) {
    if (input.empty()) continue;
    call.inputs.push_back(input);
    input = function.inputs.emplace_back(fmt::format("x{}", function.inputs.size()));
  }
  for (int at = 0; at < outputs; ++at) function.outputs.push_back(fmt::format("y{}", at));
  node.outputs = function.outputs;
  function.nodes = {std::move(node)};
  function.opsets = {{"", layers_opset}};
  functions.push_back(function);
  plugins.push_back(PluginDefinition::to_handle(define_plugin(std::move(function), 1)));
  return call;
}

Names Writer::several(int outputs, const std::string& op_type, const Names& inputs, const NodeAttributes& attributes) {
  onnx::Node node = {op_type, inputs, {}, attributes};
  const int64_t opset = main_->model.opsets.at("");
  const bool fits = opset == layers_opset || (opset >= 7 && is_stable(op_type));
  return add(fits ? std::move(node) : as_call(std::move(node), outputs), outputs);
}

Name Writer::operator()(const std::string& op_type, const Names& inputs, const NodeAttributes& attributes) {
  return several(1, op_type, inputs, attributes)[0];
}

Frame& Writer::frame_of(const NetworkTensor& tensor) {
  Frame* frame = frame_;
  while (frame->outer != nullptr && !frame->layers->contains(tensor.producer)) frame = frame->outer;
  return *frame;
}

Name Writer::value_of(const NetworkTensor& tensor) {
  Frame& home = frame_of(tensor);
  if (layer_ != nullptr) read_layers_.insert(tensor.producer);
  if (!home.values.contains(&tensor)) {
    within(home, [&] {
      if (tensor.producer != nullptr) return write_with_sources(*tensor.producer);
      home.values[&tensor] = write_leaf(tensor);
    });
  }
  if (const auto found = home.values.find(&tensor); found != home.values.end()) return found->second;
  refuse("its layer no longer gives " + quote(tensor.name), "take its outputs after changing its settings");
}

Name Writer::input(size_t at) {
  if (!layer_->has_input(at)) refuse(fmt::format("it has no input {}", at), "give it one with setInput");
  return value_of(*layer_->inputs[at]);
}

Name Writer::write_leaf(const NetworkTensor& tensor) {
  if (!tensor.constant && !tensor.is_input) {
    fail(Code::invalid_model, "no input, initializer or layer provides {}", quote(tensor.name));
  }
  Name name = name_for(tensor);
  if (tensor.constant) {
    main_->model.graph.initializers.push_back({name, *tensor.constant});
    weights_entries.push_back({.name = tensor.name, .initializer = name});
  } else {
    main_->model.graph.inputs.emplace_back(tensor.declared).name = name;
  }
  return name;
}

/// Without recursion, since a network may be thousands of layers deep. A boundary layer finds its own sources.
void Writer::write_with_sources(const Layer& last) {
  const auto is_due = [&](const NetworkTensor* tensor) {
    return tensor != nullptr && tensor->producer != nullptr && &frame_of(*tensor) == frame_ &&
           !frame_->values.contains(tensor);
  };
  std::vector<const Layer*> path;
  const auto open = [&](const Layer& layer) {
    if (!frame_->opened.insert(&layer).second) {
      throw Error(Code::invalid_argument, "it follows from its own output", layer.place(), "use a loop for that");
    }
    path.push_back(&layer);
  };
  for (open(last); !path.empty();) {
    const Layer& layer = *path.back();
    const auto due = layer.scope != nullptr ? layer.inputs.end() : std::ranges::find_if(layer.inputs, is_due);
    if (due != layer.inputs.end()) {
      open(*(*due)->producer);
      continue;
    }
    write(layer);
    frame_->opened.erase(&layer);
    path.pop_back();
  }
}

void Writer::write(const Layer& layer) {
  on_behalf_of(layer, [&] {
    if (layer.mistake) throw Error(*layer.mistake);
    // First, so that the nodes from here on are this layer's own.
    for (const NetworkTensor* input : layer.inputs) {
      if (input != nullptr && layer.scope == nullptr) value_of(*input);
    }
    const size_t first_node = layer.scope != nullptr ? SIZE_MAX : frame_->graph->model.graph.nodes.size();
    const Names values = layer.node ? write_parsed(layer) : write_layer(*this);
    for (size_t at = 0; at < values.size(); ++at) {
      const NetworkTensor& output = *layer.outputs[at];
      frame_->values[&output] = layer.node ? values[at] : named(values[at], name_for(output), first_node);
    }
  });
}

Names Writer::write_parsed(const Layer& layer) {
  onnx::Node node = *layer.node;
  std::map<Name, Name> changed;
  for (const auto& [name, tensor] : layer.captured) {
    if (const Name value = value_of(*tensor); value != name) changed[name] = value;
  }
  if (!changed.empty()) rename_reads(node, changed);
  for (size_t at = 0; at < node.inputs.size(); ++at) node.inputs[at] = layer.has_input(at) ? input(at) : "";
  Names values;
  for (Name& output : node.outputs) {
    if (!output.empty()) output = values.emplace_back(name_for(*layer.outputs[values.size()]));
  }
  if (!node.name.empty() || node.outputs.front() != layer.name()) node.name = layer.name();
  const bool has_kernel = node.op_type == "Conv" || node.op_type == "ConvTranspose" || node.op_type == "Gemm";
  for (size_t at = 1; has_kernel && at < node.inputs.size(); ++at) {
    if (!layer.has_input(at) || !layer.inputs[at]->constant) continue;
    const nv::WeightsRole role = at == 1 ? nv::WeightsRole::kKERNEL : nv::WeightsRole::kBIAS;
    weights_entries.push_back({layer.name(), role, layer.inputs[at]->name, node.inputs[at]});
  }
  frame_->graph->model.graph.nodes.push_back(std::move(node));
  return values;
}

bool Writer::try_forget(const Layer& layer) {
  if (!used_layers_.contains(&layer)) return true;
  if (read_layers_.contains(&layer) || layer.scope != nullptr) return false;
  for (const NetworkTensor* output : layer.outputs) main_frame_.values.erase(output);
  return true;
}

}  // namespace ingot::compat
