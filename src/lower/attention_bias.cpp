#include "lower/attention_bias.h"

#include <algorithm>

#include "kernel/cost.h"
#include "kernel/patterns.h"
#include "kernel/walk.h"

namespace ingot::lowering {
namespace {

constexpr int bias_input = 3;
constexpr size_t max_fragment_instructions = 32;
/// A bias that is not this much larger than each of its operands is as fast to read as to make.
constexpr double min_expansion = 4;

bool is_cheap_for_a_score(const kernel::Instruction& instruction) {
  using enum Function;
  constexpr Function cheap[] = {cast, select, add,   sub,        mul,     neg,    abs,    min,
                                max,  less,   equal, less_equal, bit_and, bit_or, bit_not};
  const auto* apply = std::get_if<kernel::Apply>(&instruction.what);
  if (apply == nullptr) return !std::holds_alternative<kernel::Fold>(instruction.what);
  return !apply->checks_overflow && std::ranges::count(cheap, apply->function) > 0;
}

/// The writer's kernel up to the value that it stores, if it fills the buffer in order and does nothing else.
std::optional<kernel::Kernel> stored_value(const Step& writer) {
  const auto* whole = std::get_if<kernel::Kernel>(&writer.work);
  if (whole == nullptr || writer.outputs.size() != 1 || product(whole->rows) != product(writer.outputs[0].shape)) {
    return std::nullopt;
  }
  kernel::Kernel result = *whole;
  const auto store = std::get<kernel::Store>(result.body.back().what);
  // Nothing is stored, so nothing needs rounding to 16 bits.
  const auto* cast = kernel::as_apply(result.body, store.value, Function::cast);
  const bool rounds = cast != nullptr && result.body[cast->arguments[0]].type == DataType::float32;
  result.body.resize((rounds ? cast->arguments[0] : store.value) + 1);
  const bool suits = store.offset == flatten(identity_position(result.rows), result.rows) &&
                     result.body.size() <= max_fragment_instructions &&
                     std::ranges::all_of(result.body, is_cheap_for_a_score);
  return suits ? std::optional(result) : std::nullopt;
}

bool is_worth_inlining(const kernel::Kernel& bias, const Step& writer) {
  const double elements = kernel::estimated_count(bias.rows);
  return std::ranges::all_of(writer.inputs, [&](const View& input) {
    return min_expansion * kernel::estimated_count(input.shape) <= elements;
  });
}

void take_in(Step& attention, const kernel::Kernel& bias, const Step& writer) {
  const View view = attention.inputs.back();
  Expr offset = view.offset;
  for (int axis = 0; axis < 4; ++axis) offset = offset + view.strides[axis] * Expr::index(axis, view.shape[axis]);
  const Position position = unflatten(offset, bias.rows);
  kernel::Kernel fragment = kernel::map_expressions(bias, [&](const Expr& e) { return at_position(e, position); });
  fragment.rows = view.shape;
  for (kernel::Instruction& instruction : fragment.body) {
    if (auto* load = std::get_if<kernel::Load>(&instruction.what)) load->input += bias_input;
  }
  attention.fragment = std::move(fragment);
  attention.inputs.pop_back();
  attention.inputs.insert(attention.inputs.end(), writer.inputs.begin(), writer.inputs.end());
}

}  // namespace

void inline_attention_biases(Program& program) {
  std::vector<std::vector<Step*>> readers(program.buffers.size());
  for (Step& step : program.steps) {
    for (const View& view : step.inputs) readers[view.buffer].push_back(&step);
  }
  for (Step& writer : program.steps) {
    if (writer.outputs.empty()) continue;
    const int buffer = writer.outputs[0].buffer;
    const auto reads_it_as_bias = [&](const Step* reader) {
      return std::holds_alternative<op::Attention>(reader->work) && !reader->fragment &&
             std::ranges::find(reader->inputs, buffer, &View::buffer) - reader->inputs.begin() == bias_input;
    };
    if (program.buffers[buffer].role != Buffer::Role::temporary || readers[buffer].empty() ||
        !std::ranges::all_of(readers[buffer], reads_it_as_bias)) {
      continue;
    }
    const std::optional<kernel::Kernel> bias = stored_value(writer);
    if (!bias || !is_worth_inlining(*bias, writer)) continue;
    for (Step* reader : readers[buffer]) take_in(*reader, *bias, writer);
    program.buffers[buffer].type.shape = {0};
    writer.outputs.clear();
  }
  std::erase_if(program.steps, [](const Step& step) {
    return std::holds_alternative<kernel::Kernel>(step.work) && step.outputs.empty();
  });
}

}  // namespace ingot::lowering
