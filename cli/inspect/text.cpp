#include <algorithm>
#include <utility>

#include "base/characters.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "cli/inspect/report.h"
#include "cli_support/console.h"

namespace ingot::cli {
namespace {

/// Text from an engine file is untrusted, so each whole line is escaped.
void show_line(std::string_view line) {
  print_result(printable(line));
}

void show_field(std::string_view label, std::string_view text) {
  show_line(fmt::format("{:<10} {}", label, text));
}

void show_detail(std::string_view label, std::string_view text) {
  show_line(fmt::format("      {:<8} {}", label, text));
}

std::string microseconds(double ms) {
  return fmt::format("{:.1f} us", 1000 * ms);
}

std::string names_of_nodes(std::span<const NodeName> nodes, size_t most_shown) {
  const std::string shown = join(nodes.first(std::min(nodes.size(), most_shown)), ", ", [](const NodeName& node) {
    return fmt::format("{} ({})", quote(node.name), node.op_type);
  });
  return nodes.size() > most_shown ? fmt::format("{} and {} more", shown, nodes.size() - most_shown) : shown;
}

std::string port_text(const PortDescription& port) {
  std::string text = fmt::format("{} {} {}", quote(port.name), to_string(port.type), shape_text(port.shape));
  for (const Expr& dim : port.shape) {
    const Atom* size = dim.as_atom();
    if (size == nullptr || size->kind != Atom::Kind::size || size->range.max == any_size.max) continue;
    text += fmt::format(", {} from {} to {}", size->name, size->range.min, size->range.max);
  }
  return static_shape(port.shape) ? text : text + ", tuned for " + shape_text(port.tuned_shape);
}

std::string operand_text(const OperandDescription& operand) {
  return fmt::format("{} {}, {}, in {} {}", to_string(operand.type), shape_text(operand.shape), operand.layout,
                     name_of(operand.role),
                     operand.name.empty() ? fmt::format("b{}", operand.buffer) : quote(operand.name));
}

std::string rejected_text(const RejectedTactic& rejected, const StepDescription& step) {
  const std::string time = rejected.ms > 0 ? microseconds(rejected.ms) + ", " : "";
  return fmt::format("{}: {}{}", rejected.tactic, time, why_rejected(rejected, step));
}

/// The runner-up, each faulty tactic, and a count of the rest.
void print_rejected_briefly(const StepDescription& step) {
  std::map<RejectedTactic::Reason, int> others;
  const char* label = "lost";
  for (const RejectedTactic& rejected : step.rejected_tactics) {
    const bool is_closest =
        &rejected == &step.rejected_tactics.front() && rejected.reason == RejectedTactic::Reason::slower;
    if (is_closest || rejected.reason == RejectedTactic::Reason::faulty) {
      show_detail(std::exchange(label, ""), rejected_text(rejected, step));
    } else {
      ++others[rejected.reason];
    }
  }
  if (others.empty()) return;
  const auto tally = [](const auto& entry) { return fmt::format("{} {}", entry.second, name_of(entry.first)); };
  show_detail(label, (*label == '\0' ? "and " : "") + join(others, ", ", tally));
}

void print_step_head(const StepDescription& step, size_t most_nodes) {
  const std::string inside = step.parent > 0 ? fmt::format(", inside step {}", step.parent) : "";
  show_line(fmt::format("{:>4}  {}; {}, {}{}", step.number, step.summary, step.precision, step.layout, inside));
  if (!step.nodes.empty()) show_detail("nodes", names_of_nodes(step.nodes, most_nodes));
  for (const std::string& note : step.notes) show_detail("note", note);
  if (step.tactic.empty()) return;
  std::string text = step.tactic;
  if (step.tuned_ms) text += fmt::format(", {} in tuning", microseconds(*step.tuned_ms));
  if (step.measured_ms) text += fmt::format(", {} measured", microseconds(*step.measured_ms));
  show_detail("tactic", text);
}

}  // namespace

void print_overview(const EngineDescription& engine) {
  const Target& target = engine.target;
  const MemoryDescription& memory = engine.memory;
  const std::string hardware = target.kind == Device::Kind::cuda ? fmt::format("sm_{}", target.architecture) : "CPU";
  show_field("engine", fmt::format("{} for {} ({}){}", to_string(engine.precision), target.name, hardware,
                                   target.libraries.empty() ? "" : ", with " + target.libraries));
  for (const PortDescription& input : engine.inputs) show_field("input", port_text(input));
  for (const PortDescription& output : engine.outputs) show_field("output", port_text(output));
  show_field("memory", fmt::format("{} of weights and {} of code; a context adds {} of arena{}",
                                   bytes_text(memory.weights), bytes_text(memory.code), bytes_text(memory.arena),
                                   memory.workspace ? " and " + bytes_text(*memory.workspace) + " of workspace" : ""));
  show_field("file", bytes_text(memory.file));
  std::map<std::string, int> kinds;
  for (const StepDescription& step : engine.steps) ++kinds[step.kind];
  const auto tally = [](const auto& entry) { return fmt::format("{} {}", entry.second, entry.first); };
  show_field("steps", fmt::format("{} from {} ONNX nodes{}{}", engine.steps.size(), engine.model_nodes,
                                  kinds.empty() ? "" : ": ", join(kinds, ", ", tally)));
}

void print_steps(const EngineDescription& engine, bool in_full) {
  constexpr size_t most_nodes = 4;
  for (const StepDescription& step : engine.steps) {
    show_line("");
    if (in_full) {
      print_step_in_full(engine, step);
    } else {
      print_step_head(step, most_nodes);
      print_rejected_briefly(step);
    }
  }
  if (!in_full)
    print_note("\n--step N shows a step's operands, every tactic and its source; --verbose does so for all.");
}

void print_step_in_full(const EngineDescription& engine, const StepDescription& step) {
  print_step_head(step, step.nodes.size());
  for (const RejectedTactic& rejected : step.rejected_tactics) show_detail("lost", rejected_text(rejected, step));
  for (const OperandDescription& input : step.inputs) show_detail("reads", operand_text(input));
  for (const OperandDescription& output : step.outputs) show_detail("writes", operand_text(output));
  if (!step.source) return;
  const SourceText& source = engine.sources[*step.source];
  show_detail("source", source.language);
  for (const std::string& line : split(source.text, '\n')) show_line(line.empty() ? "" : "        " + line);
}

void print_survey(const ImportSurvey& survey) {
  constexpr size_t most_nodes = 8;
  show_line("The model does not import:");
  for (const Obstacle& obstacle : survey.obstacles) {
    show_line("");
    show_line("  " + obstacle.cause);
    if (!obstacle.nodes.empty()) show_detail("nodes", names_of_nodes(obstacle.nodes, most_nodes));
    if (!obstacle.place.empty()) show_detail("at", obstacle.place);
    if (!obstacle.remedy.empty()) show_detail("remedy", obstacle.remedy);
  }
  if (survey.untried_nodes == 0) return;
  show_line("");
  show_line(fmt::format("{} of its {} nodes follow these. Their operators are known; their attributes were not tried.",
                        survey.untried_nodes, survey.nodes));
}

}  // namespace ingot::cli
