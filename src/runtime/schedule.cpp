#include "runtime/schedule.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "kernel/walk.h"
#include "plan/archive/archive.h"
#include "plan/fragments.h"

namespace ingot {
namespace {

void collect_sizes(const Expr& e, std::set<int>& ids) {
  if (e.is_constant()) return;
  for_each_variable(e, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::size) ids.insert(atom.id);
  });
}

void collect_sizes(const std::vector<Expr>& exprs, std::set<int>& ids) {
  for (const Expr& e : exprs) collect_sizes(e, ids);
}

void collect_sizes(const Check& check, std::set<int>& ids) {
  collect_sizes(check.condition, ids);
  collect_sizes(check.shown, ids);
}

void collect_sizes(const Step& step, std::set<int>& ids) {
  for (const auto* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) {
      collect_sizes(view.shape, ids);
      collect_sizes(view.strides, ids);
      collect_sizes(view.offset, ids);
    }
  }
  if (const kernel::Kernel* fused = kernel_in(step)) {
    collect_sizes(kernel::extents_of(*fused), ids);
    for (const kernel::Instruction& instruction : fused->body) {
      kernel::for_each_expression(instruction, [&](const Expr& e) { collect_sizes(e, ids); });
    }
  }
  if (const auto* joint = std::get_if<Joint>(&step.work)) {
    for (const Step& part : joint->program->steps) collect_sizes(part, ids);
  } else if (const auto* conv = std::get_if<op::Conv>(&step.work)) {
    collect_sizes(conv->pads_begin, ids);
    collect_sizes(conv->pads_end, ids);
  } else if (const auto* scatter = std::get_if<op::Scatter>(&step.work)) {
    collect_sizes(scatter->target, ids);
  } else if (const auto* top = std::get_if<op::TopK>(&step.work)) {
    collect_sizes(top->k, ids);
  }
}

std::vector<SizeSource> find_sources(const Program& program, std::set<int>& known) {
  std::vector<SizeSource> sources;
  for (int input = 0; input < program.inputs.size(); ++input) {
    const Dims& shape = program.buffers[program.inputs[input]].type.shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Atom* atom = shape[axis].as_atom();
      if (atom && atom->kind == Atom::Kind::size && known.insert(atom->id).second) sources.push_back({input, axis});
    }
  }
  return sources;
}

std::vector<Segment> split_into_segments(const Program& program) {
  std::vector<Segment> segments(1);
  for (int step = 0; step < program.steps.size(); ++step) {
    if (runs_on_host(program.steps[step])) {
      segments.push_back({.begin = step + 1, .end = step + 1});
    } else {
      segments.back().end = step + 1;
    }
  }
  return segments;
}

/// Where a buffer is used, in steps and in phases: segment s is phase 2s, and the step after it is phase 2s + 1.
struct Usage {
  Lifetime steps = {-1, -1};
  Lifetime phases = {-1, -1};
};

std::vector<Usage> find_usage(const Program& program) {
  std::vector<Usage> usage(program.buffers.size());
  int segment = 0;
  for (int position = 0; position < program.steps.size(); ++position) {
    const Step& step = program.steps[position];
    const int phase = runs_on_host(step) ? 2 * segment++ + 1 : 2 * segment;
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        Usage& used = usage[view.buffer];
        if (used.steps.first < 0) used = {{position}, {phase}};
        used.steps.last = position;
        used.phases.last = phase;
      }
    }
  }
  for (const int output : program.outputs) {
    if (usage[output].phases.first < 0) usage[output].phases = {2 * segment, 2 * segment};
  }
  return usage;
}

void assign_memory(const Program& program, ProgramSchedule& schedule) {
  const std::vector<Usage> usage = find_usage(program);
  std::vector<int> sharing;
  std::vector<Lifetime> lifetimes;
  schedule.slots.assign(program.buffers.size(), -1);
  for (int buffer = 0; buffer < program.buffers.size(); ++buffer) {
    const Buffer::Role role = program.buffers[buffer].role;
    const Lifetime& phases = usage[buffer].phases;
    if (role == Buffer::Role::constant || role == Buffer::Role::input || phases.first < 0) continue;
    Segment* first_segment = phases.first % 2 == 0 ? &schedule.segments[phases.first / 2] : nullptr;
    if (role == Buffer::Role::temporary && first_segment && phases.first == phases.last) {
      first_segment->scratch.push_back(buffer);
      first_segment->lifetimes.push_back(usage[buffer].steps);
      continue;
    }
    if (first_segment) first_segment->first_used.push_back(buffer);
    if (role == Buffer::Role::output) {
      schedule.slots[buffer] = schedule.slot_count++;
    } else {
      sharing.push_back(buffer);
      lifetimes.push_back(phases);
    }
  }
  const int first_shared = schedule.slot_count;
  const std::vector<int> shared = share_slots(lifetimes);
  for (size_t index = 0; index < sharing.size(); ++index) {
    schedule.slots[sharing[index]] = first_shared + shared[index];
    schedule.slot_count = std::max(schedule.slot_count, first_shared + shared[index] + 1);
  }
}

void assign_checks(const Program& program, std::vector<Segment>& segments) {
  std::map<int, size_t> known_from;
  for (size_t next = 1; next < segments.size(); ++next) {
    for (const Expr& size : program.steps[segments[next - 1].end].defines) {
      ensure(size.as_atom() != nullptr, "a step defines only plain sizes");
      known_from[size.as_atom()->id] = next;
    }
  }
  for (const Check& check : program.checks) {
    std::set<int> ids;
    collect_sizes(check, ids);
    size_t earliest = 0;
    for (const int id : ids) earliest = std::max(earliest, known_from[id]);
    segments[earliest].checks.push_back(&check);
  }
}

void find_dependencies(const Program& program, const std::vector<int>& slots, Segment& segment) {
  std::set<int> sizes;
  std::set<int> persistent;
  for (int position = segment.begin; position < segment.end; ++position) {
    const Step& step = program.steps[position];
    collect_sizes(step, sizes);
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        const bool is_input = program.buffers[view.buffer].role == Buffer::Role::input;
        if (is_input || slots[view.buffer] >= 0) persistent.insert(view.buffer);
      }
    }
  }
  for (const Check* check : segment.checks) collect_sizes(*check, sizes);
  for (const int buffer : segment.scratch) collect_sizes(program.buffers[buffer].type.shape, sizes);
  for (const int buffer : segment.first_used) collect_sizes(program.buffers[buffer].type.shape, sizes);
  segment.sizes.assign(sizes.begin(), sizes.end());
  segment.persistent.assign(persistent.begin(), persistent.end());
}

/// An input may be updated in place if a step carries it to an output, and no other reads it.
std::vector<int> find_state(const Program& program) {
  std::vector<int> readers(program.buffers.size()), carried_to(program.buffers.size(), -1), updated_as;
  for (const Step& step : program.steps) {
    for (const View& view : step.inputs) ++readers[view.buffer];
    if (step.carries_state) carried_to[step.inputs.at(0).buffer] = step.outputs.at(0).buffer;
  }
  for (const int input : program.inputs) {
    const auto output = std::ranges::find(program.outputs, carried_to[input]);
    const bool is_state = readers[input] == 1 && output != program.outputs.end();
    updated_as.push_back(is_state ? static_cast<int>(output - program.outputs.begin()) : -1);
  }
  return updated_as;
}

}  // namespace

ProgramSchedule make_schedule(const Program& program, std::set<int> known) {
  ProgramSchedule schedule{find_sources(program, known), split_into_segments(program)};
  assign_memory(program, schedule);
  schedule.updated_as = find_state(program);
  assign_checks(program, schedule.segments);
  for (Segment& segment : schedule.segments) find_dependencies(program, schedule.slots, segment);
  return schedule;
}

std::vector<LaunchSharing> find_launch_sharing(const Plan& plan, const Program& program,
                                               const ProgramSchedule& schedule) {
  if (std::ranges::all_of(schedule.segments, [](const Segment& segment) { return segment.sizes.empty(); })) return {};
  std::vector<LaunchSharing> sharing(program.steps.size());
  for (const Segment& segment : schedule.segments) {
    std::map<std::string, int> first_of_kind;
    for (int position = segment.begin; position < segment.end; ++position) {
      const Step& step = program.steps[position];
      // Only a CPU's routines keep their own form of the weights.
      const bool holds_weights = plan.target.kind == Device::Kind::cpu &&
                                 !std::holds_alternative<kernel::Kernel>(step.work) &&
                                 std::ranges::any_of(step.inputs, &View::is_constant);
      sharing[position] = {position, segment.sizes};
      if (std::holds_alternative<op::Plugin>(step.work)) continue;
      if (!holds_weights) {
        const std::string key = step_key(step, plan.options) + step.tactic.name + step.tactic.settings;
        sharing[position].twin = first_of_kind.try_emplace(key, position).first->second;
      }
      std::set<int> own;
      collect_sizes(step, own);
      sharing[position].sizes.assign(own.begin(), own.end());
    }
  }
  return sharing;
}

bool runs_on_host(const Step& step) {
  return std::holds_alternative<op::ReadSize>(step.work) || std::holds_alternative<Branch>(step.work) ||
         std::holds_alternative<Repeat>(step.work);
}

}  // namespace ingot
