#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "runtime/frame.h"

// The steps that the host runs, because what follows them depends on a value on the device.

namespace ingot {
namespace {

constexpr const char* check_values = "check the values of the inputs that it is computed from";

void define_size(const Expr& defined, int64_t value, Sizes& sizes) {
  const Atom& size = *defined.as_atom();
  if (value < size.range.min || value > size.range.max) {
    fail(Code::invalid_argument, Remedy{check_values}, "a computed size is {}, outside the range {} to {}", value,
         size.range.min, size.range.max);
  }
  sizes.set(size.id, value);
}

bool is_defined_by(const Step& step, const Expr& dim) {
  return std::ranges::find(step.defines, dim) != step.defines.end();
}

}  // namespace

template <typename T>
T Frame::read_scalar(Session& session, const View& view) const {
  T value = 0;
  session.read(&value, placement_.addresses[view.buffer], sizeof(value));
  return value;
}

void Frame::pass_input(Session& session, const View& view, Frame& inner, int input) {
  evaluate_into(spare_shape_, view.shape, session.sizes);
  inner.set_input(input, placement_.addresses[view.buffer], spare_shape_);
}

void Frame::take_result(Session& session, const Step& step, int output, const void* address, const Shape& shape) {
  const View& view = step.outputs[output];
  for (size_t axis = 0; axis < std::min(shape.size(), view.shape.size()); ++axis) {
    const Expr& dim = view.shape[axis];
    const bool is_open = is_defined_by(step, dim) && !is_known(dim, session.sizes);
    if (is_open) define_size(dim, shape[axis], session.sizes);
  }
  evaluate_into(spare_shape_, view.shape, session.sizes);
  if (spare_shape_ != shape) {
    fail(Code::invalid_argument, Remedy{check_values}, "result {} has the shape {}, where {} is expected", output,
         shape_text(shape), shape_text(spare_shape_));
  }
  const size_t bytes = byte_count(view.element, shape);
  session.copy(place(session, view.buffer, bytes), address, bytes);
}

void Frame::run_on_host(Session& session, const Step& step, Control& control) {
  try {
    for (const Expr& size : step.defines) session.sizes.unset(size.as_atom()->id);
    if (std::holds_alternative<Branch>(step.work)) {
      run_branch(session, step, control);
    } else if (std::holds_alternative<Repeat>(step.work)) {
      run_loop(session, step, control);
    } else {
      define_size(step.defines.at(0), read_scalar<int64_t>(session, step.inputs[0]), session.sizes);
    }
  } catch (const std::exception&) {
    throw current_error(step.origin.text());
  }
}

void Frame::run_branch(Session& session, const Step& step, Control& control) {
  Frame& taken = *control.frames[read_scalar<uint8_t>(session, step.inputs[0]) != 0 ? 0 : 1];
  for (int input = 1; input < step.inputs.size(); ++input) pass_input(session, step.inputs[input], taken, input - 1);
  taken.bind_sizes(session.sizes);
  taken.run(session);
  for (int output = 0; output < step.outputs.size(); ++output) {
    take_result(session, step, output, taken.output_address(output), taken.output_shape(output));
  }
}

void Frame::run_loop(Session& session, const Step& step, Control& control) {
  constexpr int first_carried = 2;
  const int carried = std::get<Repeat>(step.work).carried;
  Frame& body = *control.frames[0];
  control.kept.resize(step.outputs.size());
  const auto most_trips = read_scalar<int64_t>(session, step.inputs[0]);
  auto goes_on = read_scalar<uint8_t>(session, step.inputs[1]);

  body.set_input(0, session.reserve(control.trip, sizeof(int64_t)), {});
  body.set_input(1, session.reserve(control.condition, sizeof(goes_on)), {});
  session.copy(control.condition.data(), &goes_on, sizeof(goes_on), Queue::Direction::to_device);
  for (int input = first_carried; input < step.inputs.size(); ++input) {
    pass_input(session, step.inputs[input], body, input);
  }

  int64_t trips = 0;
  for (; trips < most_trips && goes_on != 0; ++trips) {
    session.copy(control.trip.data(), &trips, sizeof(trips), Queue::Direction::to_device);
    body.bind_sizes(session.sizes);
    body.run(session);
    keep_trip(session, step, control, trips);
    for (int value = 0; value < carried; ++value) {
      body.set_input(first_carried + value, control.kept[value].block.data(), control.kept[value].shape);
    }
    session.read(&goes_on, body.output_address(0), sizeof(goes_on));
  }

  for (int output = 0; output < step.outputs.size(); ++output) {
    LoopValue& kept = control.kept[output];
    const void* address = kept.block.data();
    if (trips == 0 && output < carried) {
      const View& initial = step.inputs[first_carried + output];
      address = placement_.addresses[initial.buffer];
      evaluate_into(kept.shape, initial.shape, session.sizes);
    } else if (trips == 0) {
      kept.shape.clear();
      for (const Expr& dim : step.outputs[output].shape) {
        const bool is_settled = !kept.shape.empty() && is_known(dim, session.sizes);
        kept.shape.push_back(is_settled ? evaluate(dim, session.sizes) : 0);
      }
    }
    take_result(session, step, output, address, kept.shape);
  }
}

void Frame::keep_trip(Session& session, const Step& step, Control& control, int64_t trip) {
  const int carried = std::get<Repeat>(step.work).carried;
  const Frame& body = *control.frames[0];
  for (int result = 0; result < control.kept.size(); ++result) {
    LoopValue& kept = control.kept[result];
    const Shape& shape = body.output_shape(result + 1);
    const bool gains_axis = step.outputs[result].shape.size() > shape.size();
    if (result < carried || trip == 0) {
      kept.bytes = 0;
      kept.shape = shape;
      if (gains_axis) kept.shape.insert(kept.shape.begin(), 1);
    } else if (std::ranges::equal(std::span(shape).subspan(gains_axis ? 0 : 1), std::span(kept.shape).subspan(1))) {
      kept.shape[0] += gains_axis ? 1 : shape[0];
    } else {
      fail(Code::invalid_argument, Remedy{"make every trip give the same shape"},
           "result {} has the shape {} on trip {}, but {} on the first", result, shape_text(shape), trip,
           shape_text(Shape(kept.shape.begin() + 1, kept.shape.end())));
    }
    const size_t bytes = body.output_bytes(result + 1);
    std::byte* start = session.reserve(kept.block, kept.bytes + bytes, kept.bytes);
    session.copy(start + kept.bytes, body.output_address(result + 1), bytes);
    kept.bytes += bytes;
  }
}

}  // namespace ingot
