#include "lower/counted_loops.h"

#include <algorithm>

#include "graph/inspect.h"
#include "lower/views.h"

namespace ingot::lowering {
namespace {

constexpr int first_carried = 2;
constexpr int64_t max_unrolled_steps = 8192;

bool is_true(Value condition) {
  return uniform_value(condition).value_or(0).integer() != 0;
}

bool is_read(const Program& program, int buffer) {
  return std::ranges::any_of(
      program.steps, [&](const Step& step) { return std::ranges::count(step.inputs, buffer, &View::buffer) > 0; });
}

int add_buffer(Program& program, Buffer buffer) {
  program.buffers.push_back(std::move(buffer));
  return static_cast<int>(program.buffers.size()) - 1;
}

/// Copies one trip's part of a stacked result into its place.
Step stacking_step(const Program& program, int trip, int part, const View& whole, int64_t trips) {
  const Type& type = program.buffers[part].type;
  const Expr count = product(type.shape), index = Expr::index(0, count);
  const std::vector<kernel::Instruction> body = {
      {kernel::Load{0, 0}, DataType::int64},
      {kernel::Subscript{0, trips}, DataType::int64},
      {kernel::Load{1, index}, type.element},
      {kernel::Store{0, Expr::datum(1, trips) * count + index, 2}, type.element}};
  View number = dense_view(trip, program.buffers[trip].type);
  number.is_constant = true;
  return {kernel::simplify({{count}, {}, body}), {number, dense_view(part, type)}, {whole}};
}

}  // namespace

std::optional<int64_t> counted_trips(const Node& node) {
  const auto* loop = std::get_if<op::Loop>(&node.op);
  if (loop == nullptr || !node.defines.empty() || !is_true(node.inputs[1])) return std::nullopt;
  const Graph& body = *loop->body;
  const Value goes_on = body.outputs()[0].value;
  if (goes_on != body.inputs()[1] && !is_true(goes_on)) return std::nullopt;
  // Each copy of a plugin's step would get an instance of its own, and so lose the state of the trips before.
  if (body.has<op::If, op::Loop, op::ReadSize, op::Plugin>()) return std::nullopt;
  const int64_t trips = uniform_value(node.inputs[0]).value_or(0).integer();
  if (trips < 1 || trips > max_unrolled_steps) return std::nullopt;

  for (size_t input = first_carried; input < node.inputs.size(); ++input) {
    if (body.inputs()[input].shape() != node.inputs[input].shape()) return std::nullopt;
  }
  for (int output = 0; output < node.outputs.size(); ++output) {
    const Dims& shape = body.outputs()[output + 1].value.shape();
    const bool fits = output < loop->carried
                          ? shape == node.inputs[first_carried + output].shape() && shape == node.outputs[output].shape
                          : product(shape) * trips == product(node.outputs[output].shape);
    if (!fits) return std::nullopt;
  }
  return trips;
}

void append_unrolled(Program& program, const Step& loop, int64_t trips) {
  const auto& [body, carried] = std::get<Repeat>(loop.work);
  if (trips * (std::ssize(body->steps) + std::ssize(loop.outputs)) > max_unrolled_steps)
    return program.steps.push_back(loop);
  program.checks.insert(program.checks.end(), body->checks.begin(), body->checks.end());

  const bool reads_condition = is_read(*body, body->outputs[0]);
  std::vector<int> buffers(body->buffers.size());  // For each of the body's, on this trip.
  for (size_t input = 1; input < body->inputs.size(); ++input) buffers[body->inputs[input]] = loop.inputs[input].buffer;
  for (int64_t trip = 0; trip < trips; ++trip) {
    const int number = buffers[body->inputs[0]] =
        add_buffer(program, {Buffer::Role::constant, {DataType::int64, {}}, {}, Tensor::from<int64_t>({}, {trip})});
    for (int at = 0; at < body->buffers.size(); ++at) {
      const Buffer& buffer = body->buffers[at];
      const auto result = std::ranges::find(body->outputs, at) - body->outputs.begin() - 1;
      if (trip == trips - 1 && result >= 0 && result < carried) {
        buffers[at] = loop.outputs[result].buffer;
      } else if (buffer.role == Buffer::Role::temporary || buffer.role == Buffer::Role::output) {
        buffers[at] = add_buffer(program, {Buffer::Role::temporary, buffer.type});
      } else if (buffer.role == Buffer::Role::constant && trip == 0) {
        buffers[at] = add_buffer(program, buffer);
      }
    }
    for (Step step : body->steps) {
      if (step.outputs.size() == 1 && step.outputs[0].buffer == body->outputs[0] && !reads_condition) continue;
      for (auto* views : {&step.inputs, &step.outputs}) {
        for (View& view : *views) {
          view.buffer = buffers[view.buffer];
          view.is_constant = program.buffers[view.buffer].role == Buffer::Role::constant;
        }
      }
      program.steps.push_back(std::move(step));
    }
    for (int result = 0; result < loop.outputs.size(); ++result) {
      const int written = buffers[body->outputs[result + 1]];
      if (result < carried) {
        buffers[body->inputs[first_carried + result]] = written;
      } else {
        program.steps.push_back(stacking_step(program, number, written, loop.outputs[result], trips));
        program.steps.back().origin = loop.origin;
      }
    }
  }
}

}  // namespace ingot::lowering
