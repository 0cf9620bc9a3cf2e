#include "base/io/json.h"
#include "cli/inspect/report.h"

namespace ingot::cli {
namespace {

/// A number, or the name or formula of a size that each run decides.
std::string dimension_json(const Expr& dim) {
  if (dim.is_constant()) return json::integer(dim.offset());
  const Atom* size = dim.as_atom();
  return json::string(size != nullptr && size->kind == Atom::Kind::size ? size->name : to_string(dim));
}

std::string integers_json(const auto& numbers) {
  return json::array(numbers, json::integer);
}

template <typename Number>
std::string optional_json(const std::optional<Number>& number) {
  if (!number) return "null";
  return std::is_integral_v<Number> ? json::integer(*number) : json::real(*number);
}

std::string node_json(const NodeName& node) {
  return json::object({{"name", json::string(node.name)}, {"op_type", json::string(node.op_type)}});
}

std::string port_json(const PortDescription& port) {
  return json::object({{"name", json::string(port.name)},
                       {"type", json::string(to_string(port.type))},
                       {"shape", json::array(port.shape, dimension_json)},
                       {"tuned_shape", integers_json(port.tuned_shape)},
                       {"steps", integers_json(port.steps)}});
}

std::string operand_json(const OperandDescription& operand) {
  return json::object({{"buffer", json::integer(operand.buffer)},
                       {"role", json::string(name_of(operand.role))},
                       {"name", json::string(operand.name)},
                       {"type", json::string(to_string(operand.type))},
                       {"shape", json::array(operand.shape, dimension_json)},
                       {"tuned_shape", integers_json(operand.tuned_shape)},
                       {"layout", json::string(operand.layout)}});
}

std::string described_step_json(const StepDescription& step) {
  const auto rejected_json = [&](const RejectedTactic& rejected) {
    return json::object({{"tactic", json::string(rejected.tactic)},
                         {"reason", json::string(name_of(rejected.reason))},
                         {"ms", rejected.ms > 0 ? json::real(rejected.ms) : "null"},
                         {"why", json::string(why_rejected(rejected, step))}});
  };
  return json::object({{"step", json::integer(step.number)},
                       {"parent", step.parent > 0 ? json::integer(step.parent) : "null"},
                       {"kind", json::string(step.kind)},
                       {"summary", json::string(step.summary)},
                       {"nodes", json::array(step.nodes, node_json)},
                       {"precision", json::string(step.precision)},
                       {"layout", json::string(step.layout)},
                       {"notes", json::array(step.notes, json::string)},
                       {"inputs", json::array(step.inputs, operand_json)},
                       {"outputs", json::array(step.outputs, operand_json)},
                       {"after", integers_json(step.after)},
                       {"tactic", json::string(step.tactic)},
                       {"tuned_ms", optional_json(step.tuned_ms)},
                       {"ms", optional_json(step.measured_ms)},
                       {"losers", json::array(step.rejected_tactics, rejected_json)},
                       {"operations", json::real(step.workload.operations)},
                       {"bytes", json::real(step.workload.bytes)},
                       {"source", optional_json(step.source)}});
}

std::string source_json(const SourceText& source) {
  return json::object({{"language", json::string(source.language)}, {"text", json::string(source.text)}});
}

std::string obstacle_json(const Obstacle& obstacle) {
  return json::object({{"cause", json::string(obstacle.cause)},
                       {"remedy", json::string(obstacle.remedy)},
                       {"place", json::string(obstacle.place)},
                       {"nodes", json::array(obstacle.nodes, node_json)}});
}

}  // namespace

std::string json_of(const EngineDescription& engine) {
  const MemoryDescription& memory = engine.memory;
  return json::object({{"device", json::string(engine.target.kind == Device::Kind::cuda ? "cuda" : "cpu")},
                       {"device_name", json::string(engine.target.name)},
                       {"libraries", json::string(engine.target.libraries)},
                       {"precision", json::string(to_string(engine.precision))},
                       {"model_nodes", json::integer(engine.model_nodes)},
                       {"memory", json::object({{"file_bytes", json::integer(memory.file)},
                                                {"weight_bytes", json::integer(memory.weights)},
                                                {"code_bytes", json::integer(memory.code)},
                                                {"arena_bytes", json::integer(memory.arena)},
                                                {"workspace_bytes", optional_json(memory.workspace)}})},
                       {"inputs", json::array(engine.inputs, port_json)},
                       {"outputs", json::array(engine.outputs, port_json)},
                       {"steps", json::array(engine.steps, described_step_json)},
                       {"sources", json::array(engine.sources, source_json)}});
}

std::string json_of(const ImportSurvey& survey) {
  return json::object({{"model_nodes", json::integer(survey.nodes)},
                       {"untried_nodes", json::integer(survey.untried_nodes)},
                       {"obstacles", json::array(survey.obstacles, obstacle_json)}});
}

}  // namespace ingot::cli
