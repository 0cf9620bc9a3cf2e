#include "lower/siblings.h"

#include <algorithm>

#include "kernel/body.h"
#include "kernel/walk.h"

namespace ingot::lowering {
namespace {

/// A kernel that moves far up keeps its results in memory for long.
constexpr int max_steps_passed = 4;
constexpr int max_joined_instructions = 96;
constexpr int max_joined_operands = 16;

bool share_a_buffer(const std::vector<View>& these, const std::vector<View>& those) {
  return std::ranges::find_first_of(these, those, {}, &View::buffer, &View::buffer) != these.end();
}

bool are_siblings(const Step& a, const Step& b) {
  if (a.carries_state || b.carries_state) return false;
  const auto* first = std::get_if<kernel::Kernel>(&a.work);
  const auto* second = std::get_if<kernel::Kernel>(&b.work);
  return first != nullptr && second != nullptr && first->rows == second->rows && first->columns == second->columns &&
         share_a_buffer(a.inputs, b.inputs) && first->body.size() + second->body.size() <= max_joined_instructions &&
         a.inputs.size() + a.outputs.size() + b.inputs.size() + b.outputs.size() <= max_joined_operands;
}

int operand_number(std::vector<View>& operands, const View& view) {
  const auto number = static_cast<int>(std::ranges::find(operands, view) - operands.begin());
  if (number == operands.size()) operands.push_back(view);
  return number;
}

Step joined(const Step& a, const Step& b) {
  Step both = {.work = a.work, .origin = a.origin.merged(b.origin)};
  kernel::Body body;
  for (const Step* step : {&a, &b}) {
    std::vector<kernel::Register> renamed;
    for (kernel::Instruction instruction : std::get<kernel::Kernel>(step->work).body) {
      kernel::rename_operands(instruction, renamed);
      if (auto* load = std::get_if<kernel::Load>(&instruction.what)) {
        load->input = operand_number(both.inputs, step->inputs[load->input]);
      } else if (auto* store = std::get_if<kernel::Store>(&instruction.what)) {
        store->output = operand_number(both.outputs, step->outputs[store->output]);
      }
      renamed.push_back(body.add(std::move(instruction)));
    }
  }
  std::get<kernel::Kernel>(both.work).body = body.finish();
  return both;
}

/// The last of `earlier` that `step` can move up to and join.
Step* sibling_of(const Step& step, std::vector<Step>& earlier) {
  for (auto other = earlier.rbegin(); other != earlier.rend() && other - earlier.rbegin() <= max_steps_passed;
       ++other) {
    if (!other->defines.empty() || share_a_buffer(other->outputs, step.inputs)) break;
    if (are_siblings(*other, step)) return &*other;
  }
  return nullptr;
}

}  // namespace

void join_sibling_kernels(Program& program) {
  std::vector<Step> steps;
  for (Step& step : program.steps) {
    if (Step* sibling = sibling_of(step, steps)) {
      *sibling = joined(*sibling, step);
    } else {
      steps.push_back(std::move(step));
    }
  }
  program.steps = std::move(steps);
}

}  // namespace ingot::lowering
