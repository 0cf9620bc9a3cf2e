#include "plugin/instance.h"

#include <algorithm>
#include <cstring>

#include "base/characters.h"
#include "base/error.h"
#include "base/io/bytes.h"
#include "base/text.h"
#include "plugin/attributes.h"
#include "plugin/shape_call.h"

namespace ingot {

template <typename Function, typename... Args>
void PluginInstance::invoke(std::string_view doing, Function* function, Args... arguments) const {
  IngotMessage message = {};
  std::string why;
  try {
    if (function(arguments..., &message) == 0) return;
    why.assign(message.text, strnlen(message.text, sizeof(message.text)));
  } catch (const std::exception& stray) {  // The ABI forbids throwing, but the error should still name the plugin.
    why = stray.what();
  }
  fail(Code::plugin, "{} failed {}: {}", plugin_label(*definition_), doing,
       why.empty() ? "it gave no reason" : printable(why));
}

PluginInstance::PluginInstance(const op::Plugin& node) : definition_(node.definition) {
  ensure(definition_ != nullptr, "a plugin's node has its code");
  const IngotPlugin& code = definition_->code;
  instance_ = code.self;
  if (code.create == nullptr) return;
  std::vector<IngotAttribute> attributes;
  for (const op::Plugin::Attribute& attribute : node.attributes) attributes.push_back(lend(attribute));
  invoke("to make an instance", code.create, code.self, attributes.data(), static_cast<int32_t>(attributes.size()),
         &instance_);
}

PluginInstance::~PluginInstance() {
  const IngotPlugin& code = definition_->code;
  if (code.create != nullptr && code.destroy != nullptr) code.destroy(instance_);
}

PluginShapes PluginInstance::infer_outputs(std::span<const Type> inputs) {
  ShapeCall call(inputs, plugin_label(*definition_));
  invoke("to give its outputs' shapes", definition_->code.infer_outputs, instance_, call.get());
  return call.finish();
}

size_t PluginInstance::workspace_bytes(const IngotCall& call) {
  size_t bytes = 0;
  if (auto* function = definition_->code.workspace_bytes) {
    invoke("to size its workspace", function, instance_, &call, &bytes);
  }
  return bytes;
}

void PluginInstance::run(const IngotCall& call) {
  const bool is_on_cpu = call.device < 0;
  auto* function = is_on_cpu ? definition_->code.run_cpu : definition_->code.run_cuda;
  if (function == nullptr) {
    fail(Code::plugin, Remedy{"give it one"}, "{} has no {}", plugin_label(*definition_),
         is_on_cpu ? "CPU function" : "CUDA launch");
  }
  invoke(is_on_cpu ? "in its CPU function" : "in its CUDA launch", function, instance_, &call);
}

std::vector<Tensor> evaluate_plugin(const Node& node, std::span<const Tensor> inputs, const Sizes& sizes) {
  std::vector<Tensor> outputs;
  for (const Type& type : node.outputs) outputs.emplace_back(type.element, evaluate(type.shape, sizes));
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.element_count() == 0; })) return outputs;
  std::vector<IngotTensor> operands;
  for (const Tensor& input : inputs) operands.push_back(lend(input));
  for (const Tensor& output : outputs) operands.push_back(lend(output));
  IngotCall call = {.inputs = operands.data(),
                    .outputs = operands.data() + inputs.size(),
                    .input_count = static_cast<int32_t>(inputs.size()),
                    .output_count = static_cast<int32_t>(outputs.size()),
                    .device = -1};
  PluginInstance instance(std::get<op::Plugin>(node.op));
  call.workspace_bytes = instance.workspace_bytes(call);
  const std::shared_ptr<void> workspace = allocate_host(call.workspace_bytes);
  call.workspace = workspace.get();
  instance.run(call);
  return outputs;
}

}  // namespace ingot
