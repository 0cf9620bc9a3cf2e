#include "compat/core/plugins/plugin_table.h"

#include <cstdio>

#include "base/text.h"
#include "compat/core/plugins/registry.h"
#include "plugin/attributes.h"
#include "plugin/definition.h"

namespace ingot::compat {
namespace {

/// One node in one context, or in an import, which needs no object.
class NodeInstance {
 public:
  NodeInstance(std::shared_ptr<PluginTable> table, std::span<const IngotAttribute> given) : table_(std::move(table)) {
    std::map<std::string, onnx::Attribute> attributes;
    for (const IngotAttribute& attribute : given)
      attributes[attribute.name] = to_onnx(copy_attribute(attribute).value());
    node_ = PluginNode::from(attributes);
  }

  void infer_outputs(IngotShapeCall& call) const {
    const auto values = ShapeTape::replay(node_.tape, call, [&](int64_t input, int64_t axis) {
      return size_of(std::span(call.inputs, call.input_count), input, axis);
    });
    for (const PluginNode::Port& port : std::span(node_.ports).subspan(node_.inputs)) {
      const std::vector<IngotSize> shape = in_order(values, port.stored);
      const IngotType type = {static_cast<int32_t>(from_nv(port.type)), static_cast<int32_t>(shape.size()),
                              shape.data()};
      call.add_output(&call, &type);
    }
  }

  size_t workspace_bytes(const IngotCall& call) {
    const PluginPorts ports = ports_of(call);
    return prepared(ports).workspace_bytes(ports).value_or(node_.workspace_bytes);
  }

  void run(const IngotCall& call) {
    std::vector<void*> addresses;
    for (const IngotTensor& input : std::span(call.inputs, node_.inputs)) addresses.push_back(input.data);
    for (const IngotTensor& output : std::span(call.outputs, call.output_count)) addresses.push_back(output.data);
    const PluginPorts ports = ports_of(call);
    prepared(ports).enqueue(ports, addresses.data(), addresses.data() + node_.inputs, call.workspace, call.stream);
  }

 private:
  template <typename Operand>
  auto size_of(std::span<const Operand> operands, int64_t input, int64_t axis) const
      -> std::decay_t<decltype(*Operand::shape)> {
    if (input >= 0 && input < node_.inputs) {
      const PluginNode::Port& port = node_.ports.at(input);
      axis = Layout::of(port.format).stored_axis(std::ssize(port.dims), axis);
    }
    if (input < 0 || input >= std::ssize(operands) || axis < 0 || axis >= operands[input].rank) {
      fail(Code::plugin, "its node does not fit its inputs");
    }
    return operands[input].shape[axis];
  }

  PluginPorts ports_of(const IngotCall& call) const {
    return node_.ports_for(ShapeTape::replay(node_.tape, [&](int64_t input, int64_t axis) {
      return size_of(std::span(call.inputs, call.input_count), input, axis);
    }));
  }

  PluginObject& prepared(const PluginPorts& ports) {
    if (!object_) {
      object_ = table_->at(node_.key).clone(true);
      if (node_.kind == PluginKind::kV3) object_->tactic = static_cast<int32_t>(node_.tactic);
    }
    object_->prepare(ports);
    return *object_;
  }

  std::shared_ptr<PluginTable> table_;
  PluginNode node_;
  std::shared_ptr<PluginObject> object_;
};

template <typename Work>
int32_t status_of(IngotMessage* error, const Work& work) {
  try {
    work();
    return 0;
  } catch (...) {  // Up to release 7, a plugin may throw anything.
    std::snprintf(error->text, sizeof(error->text), "%s", current_error().what());
    return 1;
  }
}

void for_each_plugin_node(const onnx::Graph& graph, const std::function<void(const onnx::Node&)>& visit) {
  for (const onnx::Node& node : graph.nodes) {
    if (node.domain == "tensorrt" && node.attributes.contains("tape")) visit(node);
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute))
        for_each_plugin_node(**inner, visit);
    }
  }
}

std::shared_ptr<PluginObject> made_by(nv::IPluginFactory* factory, const PluginNode& node) {
  nv::IPlugin* plugin =
      factory == nullptr ? nullptr : factory->createPlugin(node.layer.c_str(), node.state.data(), node.state.size());
  if (plugin != nullptr) return PluginObject::borrow(*plugin, node.layer);
  fail(Code::plugin, Remedy{"give deserializeCudaEngine an IPluginFactory that knows the layer"},
       "no factory made its IPlugin");
}

}  // namespace

PluginObject& PluginTable::at(const std::string& key) const {
  return *objects_.at(key);
}

Plugin PluginTable::plugin_for(const std::string& op_type, Device::Kind device) {
  using Self = std::shared_ptr<PluginTable>;
  IngotPlugin code = {
      .abi_version = INGOT_PLUGIN_ABI_VERSION, .domain = "tensorrt", .name = op_type.c_str(), .version = 1};
  code.self = new Self(shared_from_this());
  code.release = [](void* self) { delete static_cast<Self*>(self); };
  code.create = [](void* self, const IngotAttribute* attributes, int32_t count, void** instance, IngotMessage* error) {
    return status_of(error,
                     [&] { *instance = new NodeInstance(*static_cast<Self*>(self), std::span(attributes, count)); });
  };
  code.destroy = [](void* instance) { delete static_cast<NodeInstance*>(instance); };
  code.infer_outputs = [](void* instance, IngotShapeCall* call, IngotMessage* error) {
    return status_of(error, [&] { static_cast<NodeInstance*>(instance)->infer_outputs(*call); });
  };
  code.workspace_bytes = [](void* instance, const IngotCall* call, size_t* bytes, IngotMessage* error) {
    return status_of(error, [&] { *bytes = static_cast<NodeInstance*>(instance)->workspace_bytes(*call); });
  };
  (device == Device::Kind::cpu ? code.run_cpu : code.run_cuda) = [](void* instance, const IngotCall* call,
                                                                    IngotMessage* error) {
    return status_of(error, [&] { static_cast<NodeInstance*>(instance)->run(*call); });
  };
  PluginDefinition definition = define_plugin(code);
  definition.caller_may_capture = true;
  return PluginDefinition::to_handle(std::move(definition));
}

std::vector<Plugin> PluginTable::revive(const onnx::Model& model, Device::Kind device, nv::IPluginFactory* factory) {
  const auto table = std::make_shared<PluginTable>();
  std::vector<Plugin> plugins;
  for_each_plugin_node(model.graph, [&](const onnx::Node& own) {
    at_place("layer " + quote(own.name), [&] {
      const PluginNode node = PluginNode::from(own.attributes);
      table->add(node.key, node.kind == PluginKind::kV1 ? made_by(factory, node) : Registry::instance().revive(node));
    });
    if (!find_plugin(plugins, own.domain, own.op_type, {})) plugins.push_back(table->plugin_for(own.op_type, device));
  });
  return plugins;
}

}  // namespace ingot::compat
