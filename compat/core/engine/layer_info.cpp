#include "compat/core/engine/layer_info.h"

#include <fmt/core.h>

#include "base/io/json.h"
#include "base/shape.h"

namespace ingot::compat {
namespace {

std::string type_name(DataType type) {
  if (type == DataType::float32) return "FP32";
  if (type == DataType::float16) return "FP16";
  if (type == DataType::bfloat16) return "BF16";
  if (type == DataType::float8e4m3fn) return "FP8";
  if (type == DataType::boolean) return "Bool";
  std::string name = to_string(type);
  name[0] = static_cast<char>(std::toupper(name[0]));
  return name;
}

std::string operand_name(const OperandDescription& operand) {
  return operand.name.empty() ? fmt::format("{}_{}", name_of(operand.role), operand.buffer) : operand.name;
}

std::string operand_json(const OperandDescription& operand) {
  const char* layout = operand.layout == "dense" ? "Row major linear" : "Strided";
  return json::object({{"Name", json::string(operand_name(operand))},
                       {"Location", json::string("Device")},
                       {"Dimensions", json::array(operand.tuned_shape, json::integer)},
                       {"Format/Datatype", json::string(fmt::format("{} {}", layout, type_name(operand.type)))}});
}

std::string operand_line(const OperandDescription& operand) {
  return fmt::format("{}[{} {}]", operand_name(operand), type_name(operand.type), shape_text(operand.tuned_shape));
}

/// To TensorRT, weights are part of a layer.
std::vector<OperandDescription> activations(std::vector<OperandDescription> operands) {
  std::erase_if(operands, [](const OperandDescription& operand) { return operand.role == Buffer::Role::constant; });
  return operands;
}

}  // namespace

EngineDescription describe_layers(const EngineImage& image) {
  return image.plan.bytes.empty() ? EngineDescription{image.target} : describe_engine(image, unpack_plan(image));
}

std::string layer_name(const StepDescription& step) {
  const auto name = [](const NodeName& node) { return node.name.empty() ? node.op_type : node.name; };
  return fmt::format("{} #{}", step.nodes.empty() ? step.kind : join(step.nodes, " + ", name), step.number);
}

std::string layer_line(const StepDescription& step) {
  return fmt::format("Layer({}): {}, Tactic: {}, {} -> {}", step.kind, layer_name(step), step.tactic,
                     join(activations(step.inputs), ", ", operand_line), join(step.outputs, ", ", operand_line));
}

std::string layer_json(const StepDescription& step) {
  const auto source = [](const NodeName& node) { return fmt::format("[ONNX Layer: {}]", node.name); };
  return json::object({{"Name", json::string(layer_name(step))},
                       {"LayerType", json::string(step.kind)},
                       {"ParameterType", json::string(step.kind)},
                       {"Inputs", json::array(activations(step.inputs), operand_json)},
                       {"Outputs", json::array(step.outputs, operand_json)},
                       {"TacticName", json::string(step.tactic)},
                       {"Metadata", json::string(join(step.nodes, "\x1f", source))}});
}

std::string layers_json(const EngineDescription& engine, bool detailed) {
  const auto layer = [&](const StepDescription& step) {
    return detailed ? layer_json(step) : json::string(layer_name(step));
  };
  std::vector<PortDescription> ports = engine.inputs;
  ports.insert(ports.end(), engine.outputs.begin(), engine.outputs.end());
  return json::object(
      {{"Layers", json::array(engine.steps, layer)},
       {"Bindings", json::array(ports, [](const PortDescription& port) { return json::string(port.name); })}});
}

}  // namespace ingot::compat
