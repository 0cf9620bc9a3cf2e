#include "lower/tails.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernel/body.h"
#include "kernel/indexing.h"
#include "kernel/walk.h"
#include "plan/fragments.h"

namespace ingot::lowering {
namespace {

using kernel::Kernel;

/// A long tail would hold up the tensor cores.
constexpr size_t max_tail_instructions = 24;

bool can_take_a_tail(const Step& step, const Program& program) {
  const Epilogue* epilogue = epilogue_in(step.work);
  if (epilogue == nullptr || epilogue->quantized || step.fragment) return false;
  const auto* conv = std::get_if<op::Conv>(&step.work);
  const View& result = step.outputs[0];
  const int64_t columns = result.shape.back().constant().value_or(0);
  return (conv == nullptr || conv->groups == 1) && is_half(result.element) && columns > 0 &&
         columns % tail_columns == 0 && result.offset == 0 && result.strides == dense_strides(result.shape) &&
         product(result.shape) == product(program.buffers[result.buffer].type.shape);
}

std::vector<Expr> offsets_loaded_from(const Kernel& kernel, int input) {
  std::vector<Expr> offsets;
  for (const kernel::Instruction& instruction : kernel.body) {
    const auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load == nullptr || load->input != input) continue;
    if (!load->guards.empty()) return {};
    offsets.push_back(load->offset);
  }
  return offsets;
}

Expr result_offset(const Dims& tail_rows) {
  const Position here = identity_position(tail_rows);
  return (here[0] * tail_rows[1] + here[1]) * tail_columns + here[2];
}

/// The kernel over (row, group of columns, lane), if each position reads just its own group of the result.
std::optional<Kernel> over_the_result(const Kernel& whole, int input, const View& result) {
  const Kernel kernel = kernel::split_axes(whole);
  const std::vector<Expr> offsets = offsets_loaded_from(kernel, input);
  const auto strided = offsets.empty() ? std::nullopt : as_strided(offsets[0], static_cast<int>(kernel.rows.size()));
  if (!strided) return std::nullopt;

  // From the innermost outwards, each axis must start where the one before ends. A gate's lanes take half a group.
  Axes order;
  Expr reach = 1;
  int64_t lanes = tail_columns;
  while (order.size() < kernel.rows.size()) {
    const auto axis = static_cast<int>(std::ranges::find(strided->strides, reach) - strided->strides.begin());
    if (axis == kernel.rows.size() || std::ranges::count(order, axis) > 0) return std::nullopt;
    order.push_back(axis);
    reach = reach * kernel.rows[axis];
    if (reach == tail_columns / 2 && std::ranges::count(strided->strides, reach) == 0) {
      lanes = tail_columns / 2;
      reach = tail_columns;
    }
  }
  const auto first_column = [&](const Expr& offset) { return offset - offsets[0] + strided->offset; };
  const auto stays_in_group = [&](const Expr& offset) {
    return first_column(offset) == 0 || first_column(offset) == tail_columns - lanes;
  };
  if (reach != product(result.shape) || !std::ranges::all_of(offsets, stays_in_group)) return std::nullopt;

  const Dims rows = {product(std::span(result.shape).first(result.shape.size() - 1)),
                     floor_div(result.shape.back(), tail_columns), lanes};
  std::ranges::reverse(order);
  Dims extents;
  for (const int axis : order) extents.push_back(kernel.rows[axis]);
  const Position coordinates = unflatten(flatten(identity_position(rows), rows), extents);
  Position position(order.size());
  for (size_t i = 0; i < order.size(); ++i) position[order[i]] = coordinates[i];
  Kernel tail = kernel::map_expressions(kernel, [&](const Expr& e) { return at_position(e, position); });
  tail.rows = rows;
  for (size_t r = 0; r < tail.body.size(); ++r) {
    const auto* load = std::get_if<kernel::Load>(&kernel.body[r].what);
    if (load != nullptr && load->input == input)
      tail.body[r].what = kernel::Load{input, result_offset(rows) + first_column(load->offset)};
  }
  return tail;
}

/// Whether it stores floats, and all its lanes' accesses are to neighbouring elements, or to one.
bool runs_along_lanes(const Kernel& tail) {
  return std::ranges::all_of(tail.body, [](const kernel::Instruction& instruction) {
    if (const auto* store = std::get_if<kernel::Store>(&instruction.what)) {
      return is_float(instruction.type) && !is_8bit(instruction.type) && stride_along(store->offset, 2) == 1;
    }
    const auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load != nullptr) return stride_along(load->offset, 2) == 1 || !uses_index(load->offset, 2);
    return !std::holds_alternative<kernel::Subscript>(instruction.what);
  });
}

void attach(Step& layer, const Step& reader, int result_input, Kernel tail, bool keeps_result) {
  const auto first_input = static_cast<int>(layer.inputs.size());
  for (int input = 0; input < reader.inputs.size(); ++input) {
    if (input != result_input) layer.inputs.push_back(reader.inputs[input]);
  }
  layer.outputs.insert(layer.outputs.end(), reader.outputs.begin(), reader.outputs.end());
  const auto result = static_cast<int>(layer.inputs.size());
  for (kernel::Instruction& instruction : tail.body) {
    if (auto* store = std::get_if<kernel::Store>(&instruction.what)) ++store->output;
    auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load == nullptr) continue;
    load->input =
        load->input == result_input ? result : first_input + load->input - (load->input > result_input ? 1 : 0);
  }
  for (int first = 0; keeps_result && first < tail_columns; first += static_cast<int>(tail.rows[2].offset())) {
    const Expr offset = result_offset(tail.rows) + first;
    const DataType type = layer.outputs[0].element;
    tail.body.push_back({kernel::Load{result, offset}, type});
    tail.body.push_back({kernel::Store{0, offset, static_cast<kernel::Register>(tail.body.size()) - 1}, type});
  }
  layer.fragment = std::move(tail);
  layer.origin = layer.origin.merged(reader.origin);
}

}  // namespace

void attach_tails(Program& program) {
  std::vector<int> reads(program.buffers.size());
  for (const Step& step : program.steps) {
    for (const View& view : step.inputs) ++reads[view.buffer];
  }
  std::vector<Step> steps;
  std::vector<int> last_writer(program.buffers.size(), -1);
  int last_definition = -1;
  // The kernel moves up to the last step that it depends on.
  const auto joins = [&](const Step& step) {
    const auto* kernel = std::get_if<Kernel>(&step.work);
    if (kernel == nullptr || !kernel->columns.empty() || kernel->body.size() > max_tail_instructions ||
        step.inputs.empty())
      return -1;
    const auto latest =
        std::ranges::max_element(step.inputs, {}, [&](const View& view) { return last_writer[view.buffer]; });
    const int layer = last_writer[latest->buffer];
    if (layer <= last_definition || !can_take_a_tail(steps[layer], program)) return -1;
    // In an unrolled loop two operands may be one buffer. The second would be loaded from memory, before it is there.
    if (std::ranges::count(step.inputs, latest->buffer, &View::buffer) > 1) return -1;
    const auto input = static_cast<int>(latest - step.inputs.begin());
    std::optional<Kernel> tail = over_the_result(*kernel, input, steps[layer].outputs[0]);
    if (!tail || !runs_along_lanes(*tail)) return -1;
    const bool keeps_result =
        reads[latest->buffer] > 1 || program.buffers[latest->buffer].role != Buffer::Role::temporary;
    attach(steps[layer], step, input, std::move(*tail), keeps_result);
    return layer;
  };
  for (Step& step : program.steps) {
    const int layer = joins(step);
    const int number = layer >= 0 ? layer : static_cast<int>(steps.size());
    for (const View& view : step.outputs) last_writer[view.buffer] = std::max(last_writer[view.buffer], number);
    if (!step.defines.empty()) last_definition = number;
    if (layer < 0) steps.push_back(std::move(step));
  }
  program.steps = std::move(steps);
}

}  // namespace ingot::lowering
