#include "inspect/description.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/shape.h"
#include "engine_file/container.h"
#include "inspect/step_traits.h"
#include "plan/nesting.h"
#include "plan/text.h"

namespace ingot {
namespace {

size_t arena_bytes(const Program& program, const Sizes& sizes) {
  size_t most = 0;
  for (Segment& segment : make_schedule(program, {}).segments) {
    for (size_t at = 0; at < segment.scratch.size(); ++at) {
      const Type& type = program.buffers[segment.scratch[at]].type;
      segment.lifetimes[at].bytes = byte_count(type.element, evaluate(type.shape, sizes));
    }
    most = std::max(most, lay_out_arena(segment.lifetimes).bytes);
  }
  return most;
}

/// Null where this installation lacks it.
Backend* find_backend(Device::Kind kind) {
  try {
    return &backend_for(kind);
  } catch (const Error&) {
    return nullptr;
  }
}

class Describer {
 public:
  Describer(const Plan& plan, EngineDescription& description)
      : plan_(plan), description_(description), backend_(find_backend(plan.target.kind)) {}

  /// Numbers the steps as `Executable` does: a program's own, then those of each program inside it.
  void add_program(const Program& program, int parent) {
    const int first = static_cast<int>(description_.steps.size()) + 1;
    std::vector<std::set<int>> writers(program.buffers.size());
    for (const Step& step : program.steps) {
      StepDescription& described = add_step(program, step);
      described.parent = parent;
      std::set<int> after;
      for (const View& view : step.inputs) {
        after.insert(writers[view.buffer].begin(), writers[view.buffer].end());
        if (parent > 0 && program.buffers[view.buffer].role == Buffer::Role::input) after.insert(parent);
      }
      described.after.assign(after.begin(), after.end());
      for (const View& view : step.outputs) writers[view.buffer].insert(described.number);
    }
    for (const Buffer& buffer : program.buffers) {
      if (buffer.role == Buffer::Role::constant) count_once(Bytes::of(buffer.constant), description_.memory.weights);
    }
    for (int at = 0; at < std::ssize(program.steps); ++at) {
      for (const Program* inner : programs_in(program.steps[at])) add_program(*inner, first + at);
    }
  }

  std::vector<PortDescription> describe_ports(const std::vector<int>& buffers, std::vector<View> Step::* views) const {
    std::vector<PortDescription> ports;
    for (const int number : buffers) {
      const Buffer& buffer = plan_.main.buffers[number];
      PortDescription port = {buffer.name, buffer.type.element, buffer.type.shape, tuned(buffer.type.shape)};
      for (int at = 0; at < std::ssize(plan_.main.steps); ++at) {
        if (std::ranges::count(plan_.main.steps[at].*views, number, &View::buffer) > 0) port.steps.push_back(at + 1);
      }
      ports.push_back(std::move(port));
    }
    return ports;
  }

 private:
  Shape tuned(const Dims& dims) const { return evaluate(dims, plan_.options.typical_sizes); }

  void count_once(const Bytes& bytes, size_t& total) {
    if (counted_.insert(bytes.data()).second) total += bytes.size();
  }

  std::vector<OperandDescription> describe_operands(const Program& program, const std::vector<View>& views) const {
    std::vector<OperandDescription> operands;
    for (const View& view : views) {
      const Buffer& buffer = program.buffers[view.buffer];
      const std::string name = &program == &plan_.main ? buffer.name : "";
      operands.push_back(
          {view.buffer, buffer.role, name, view.element, view.shape, tuned(view.shape), layout_of(view)});
    }
    return operands;
  }

  StepDescription& add_step(const Program& program, const Step& step) {
    StepDescription& described = description_.steps.emplace_back();
    described.number = static_cast<int>(description_.steps.size());
    described.kind = kind_of(step);
    described.summary = describe(step);
    for (const std::string& label : step.origin.nodes()) described.nodes.push_back(parse_node_label(label));
    described.precision = precision_of(step, plan_);
    described.layout = layout_of(step);
    described.inputs = describe_operands(program, step.inputs);
    described.outputs = describe_operands(program, step.outputs);
    described.tactic = step.tactic.name;
    described.rejected_tactics = step.rejected_tactics;
    described.notes = step.notes;
    if (step.tuned_ms > 0) described.tuned_ms = step.tuned_ms;
    if (runs_on_host(step)) return described;
    described.workload = workload_of(step, plan_.options.typical_sizes);
    if (!std::holds_alternative<op::Plugin>(step.work)) described.source = add_source(step);
    count_once(step.code, description_.memory.code);
    return described;
  }

  std::string generated_code(const Step& step) const {
    try {
      return backend_ != nullptr ? backend_->source(step, plan_.options, plan_.target) : "";
    } catch (const Error&) {
      return {};  // The engine comes from a build whose tactics differ from this one's.
    }
  }

  std::optional<int> add_source(const Step& step) {
    SourceText source = {"CUDA", generated_code(step)};
    if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work); kernel != nullptr && source.text.empty()) {
      source = {"kernel IR", to_string(*kernel)};
    }
    if (source.text.empty()) return std::nullopt;
    const auto [entry, is_new] = source_indices_.try_emplace(source.text, description_.sources.size());
    if (is_new) description_.sources.push_back(std::move(source));
    return entry->second;
  }

  const Plan& plan_;
  EngineDescription& description_;
  Backend* backend_;
  std::map<std::string, int> source_indices_;
  std::set<const void*> counted_;
};

}  // namespace

EngineDescription describe_engine(const EngineImage& image, const Plan& plan) {
  EngineDescription description = {plan.target, image.options.precision, std::ssize(unpack_source(image).graph.nodes)};
  write_engine(image, [&](std::string_view piece) { description.memory.file += piece.size(); });
  description.memory.arena = arena_bytes(plan.main, plan.options.typical_sizes);
  Describer describer(plan, description);
  describer.add_program(plan.main, 0);
  description.inputs = describer.describe_ports(plan.main.inputs, &Step::inputs);
  description.outputs = describer.describe_ports(plan.main.outputs, &Step::outputs);
  return description;
}

void add_measurements(EngineDescription& description, std::span<const StepProfile> profile, const RunStatistics& run) {
  for (const StepProfile& step : profile) description.steps.at(step.number - 1).measured_ms = step.ms;
  description.memory.workspace = run.workspace_bytes;
}

std::string_view name_of(RejectedTactic::Reason reason) {
  constexpr std::string_view names[] = {"slower", "unsuited", "faulty", "excluded", "untimed"};
  return names[static_cast<int>(reason)];
}

std::string_view name_of(Buffer::Role role) {
  constexpr std::string_view names[] = {"input", "output", "constant", "temporary"};
  return names[static_cast<int>(role)];
}

std::string why_rejected(const RejectedTactic& rejected, const StepDescription& step) {
  if (rejected.reason == RejectedTactic::Reason::excluded) return "the build's options exclude it";
  if (rejected.reason == RejectedTactic::Reason::untimed && rejected.detail.empty())
    return "it ranks lower, and was not timed";
  if (rejected.reason != RejectedTactic::Reason::slower || !step.tuned_ms) return rejected.detail;
  const double ratio = rejected.ms / *step.tuned_ms;
  const std::string verdict = ratio < 1.01 ? "within 1% of the winner" : fmt::format("{:.2f} times as slow", ratio);
  return rejected.detail.empty() ? verdict : verdict + ' ' + rejected.detail;
}

}  // namespace ingot
