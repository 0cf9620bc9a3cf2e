#include "plan/joint.h"

#include <algorithm>

#include "plan/fragments.h"

namespace ingot {
namespace {

bool can_be_a_part(const Step& step) {
  const bool is_layer_or_kernel =
      epilogue_in(step.work) != nullptr || std::holds_alternative<kernel::Kernel>(step.work);
  return is_layer_or_kernel && !step.fragment && !step.carries_state;
}

int index_of_buffer(const std::vector<View>& views, const View& view) {
  const auto found = std::ranges::find(views, view.buffer, &View::buffer);
  return found == views.end() ? -1 : static_cast<int>(found - views.begin());
}

/// Gives the step the operands of its parts. Returns whether they form a chain.
bool collect_operands(std::span<const Step> parts, Step& step) {
  for (const Step& part : parts) {
    bool follows = &part == parts.data();
    for (const View& view : part.inputs) {
      const int written = index_of_buffer(step.outputs, view);
      if (written < 0) step.inputs.push_back(view);
      if (written >= 0 && step.outputs[written].offset != view.offset) return false;
      follows = follows || written + 1 == std::ssize(step.outputs);
    }
    for (const View& view : part.outputs) {
      if (index_of_buffer(step.inputs, view) >= 0 || index_of_buffer(step.outputs, view) >= 0) return false;
      step.outputs.push_back(view);
    }
    if (!follows) return false;
  }
  return true;
}

}  // namespace

std::optional<Step> as_joint(const Program& program, size_t first, size_t count, const std::vector<int>& reads) {
  if (first + count > program.steps.size()) return std::nullopt;
  const auto parts = std::span(program.steps).subspan(first, count);
  const auto inner = std::make_shared<Program>();
  Step step = {Joint{inner}, {}, {}};
  if (!std::ranges::all_of(parts, can_be_a_part) || !collect_operands(parts, step)) return std::nullopt;

  const auto first_output = static_cast<int>(step.inputs.size());
  std::vector<int> inner_reads(step.outputs.size());
  int next_input = 0;
  for (const Step& part : parts) {
    Step& copy = inner->steps.emplace_back(Step{part.work, part.inputs, part.outputs, {}, part.origin});
    for (View& view : copy.inputs) {
      const int written = index_of_buffer(step.outputs, view);
      if (written >= 0) ++inner_reads[written];
      view.buffer = written >= 0 ? first_output + written : next_input++;
    }
    for (View& view : copy.outputs) view.buffer = first_output + index_of_buffer(step.outputs, view);
    step.origin = step.origin.merged(part.origin);
    step.notes.insert(step.notes.end(), part.notes.begin(), part.notes.end());
  }

  for (const View& view : step.inputs) inner->buffers.push_back({Buffer::Role::input, {view.element, view.shape}});
  for (size_t output = 0; output < step.outputs.size(); ++output) {
    const View& view = step.outputs[output];
    const bool stays_inside = inner_reads[output] > 0 && inner_reads[output] == reads[view.buffer] &&
                              program.buffers[view.buffer].role == Buffer::Role::temporary;
    inner->buffers.push_back(
        {stays_inside ? Buffer::Role::temporary : Buffer::Role::output, {view.element, view.shape}});
  }
  return step;
}

bool is_scratch(const Step& step, int output) {
  const auto* joint = std::get_if<Joint>(&step.work);
  if (joint == nullptr) return output == 0 && !stores_result(step);
  return joint->program->buffers[step.inputs.size() + output].role == Buffer::Role::temporary;
}

}  // namespace ingot
