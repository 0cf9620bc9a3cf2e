#include "runtime/frame.h"

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

std::string range_text(Range range) {
  if (range.min == range.max) return std::to_string(range.min);
  return fmt::format("{} to {}", range.min, range.max);
}

/// A range that the user did not state is already as wide as the model allows.
const char* remedy_outside(Range range) {
  if (range.max == any_size.max) return "give a size within it, since the model takes no other";
  return "give a size within it, or build the engine with a wider range if the model allows one";
}

[[noreturn]] void refuse_shape(const Buffer& input, const Shape& shape, const std::string& why, const char* remedy) {
  const bool is_named = !input.name.empty();
  throw Error(Code::invalid_argument, fmt::format("its shape is {}, but {}", shape_text(shape), why),
              is_named ? "input " + quote(input.name) : "", remedy);
}

}  // namespace

void evaluate_into(Shape& shape, const Dims& dims, const Sizes& sizes) {
  shape.clear();
  for (const Expr& dim : dims) shape.push_back(evaluate(dim, sizes));
}

void bind_input_sizes(const LoadedProgram& loaded, std::span<const Shape> shapes, Sizes& sizes) {
  const auto buffer_of = [&](size_t input) -> const Buffer& {
    return loaded.program.buffers[loaded.program.inputs[input]];
  };
  for (size_t input = 0; input < shapes.size(); ++input) {
    const Dims& dims = buffer_of(input).type.shape;
    if (shapes[input].size() == dims.size()) continue;
    refuse_shape(buffer_of(input), shapes[input], "the engine takes " + shape_text(dims),
                 "give a tensor with as many axes");
  }
  for (const auto [input, axis] : loaded.schedule.sources) {
    const Atom& size = *buffer_of(input).type.shape[axis].as_atom();
    const int64_t value = shapes[input][axis];
    if (value < size.range.min || value > size.range.max) {
      refuse_shape(buffer_of(input), shapes[input],
                   fmt::format("the size {} of axis {} is outside the range {}", value, axis, range_text(size.range)),
                   remedy_outside(size.range));
    }
    sizes.set(size.id, value);
  }
  for (size_t input = 0; input < shapes.size(); ++input) {
    const Dims& dims = buffer_of(input).type.shape;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const int64_t wanted = evaluate(dims[axis], sizes);
      if (shapes[input][axis] == wanted) continue;
      if (dims[axis].is_constant()) {
        refuse_shape(buffer_of(input), shapes[input], "the engine takes " + shape_text(dims),
                     "give that shape, or build the engine for this one");
      }
      refuse_shape(buffer_of(input), shapes[input],
                   fmt::format("axis {} is {}, which is {} elsewhere", axis, quote(to_string(dims[axis])), wanted),
                   "give equal sizes wherever the model names them alike");
    }
  }
}

Frame::Frame(const LoadedProgram& loaded)
    : loaded_(loaded),
      placement_{loaded.constants, std::vector<size_t>(loaded.constants.size())},
      offers_(loaded.constants.size()),
      slots_(loaded.schedule.slot_count),
      input_shapes_(program().inputs.size()),
      output_shapes_(program().outputs.size()) {
  for (const Segment& segment : loaded.schedule.segments) runners_.emplace_back(loaded, segment);
  for (const auto& programs : loaded.inner) {
    Control& control = controls_.emplace_back();
    for (const LoadedProgram* inner : programs) control.frames.push_back(std::make_unique<Frame>(*inner));
  }
}

void Frame::set_input(int input, const void* address, const Shape& shape) {
  placement_.addresses[program().inputs[input]] = const_cast<void*>(address);
  input_shapes_[input] = shape;
}

void Frame::offer_output(int output, void* address, size_t capacity) {
  offers_[program().outputs[output]] = {address, capacity};
}

void Frame::bind_sizes(Sizes& sizes) const {
  bind_input_sizes(loaded_, input_shapes_, sizes);
}

void* Frame::place(Session& session, int buffer, size_t bytes) {
  const Offer& offer = offers_[buffer];
  const bool is_enough = offer.address != nullptr && bytes <= offer.capacity;
  void* address = is_enough ? offer.address : session.reserve(slots_[loaded_.schedule.slots[buffer]], bytes);
  placement_.addresses[buffer] = address;
  placement_.bytes[buffer] = bytes;
  return address;
}

void Frame::run(Session& session) {
  for (size_t index = 0; index < runners_.size(); ++index) {
    const Segment& segment = loaded_.schedule.segments[index];
    const std::span<const size_t> first_used_bytes = runners_[index].prepare(session);
    for (size_t at = 0; at < first_used_bytes.size(); ++at) {
      place(session, segment.first_used[at], first_used_bytes[at]);
    }
    runners_[index].run(session, placement_);
    if (index < controls_.size()) run_on_host(session, program().steps[segment.end], controls_[index]);
  }
  for (size_t output = 0; output < output_shapes_.size(); ++output) {
    evaluate_into(output_shapes_[output], program().buffers[program().outputs[output]].type.shape, session.sizes);
  }
}

void Frame::reserve_arena(Session& session) const {
  for (const Check* check : loaded_.schedule.segments.front().checks) {
    if (evaluate(check->condition, session.sizes) < 0) return;
  }
  session.reserve_arena(runners_.front().lay_out(session.sizes));
}

}  // namespace ingot
