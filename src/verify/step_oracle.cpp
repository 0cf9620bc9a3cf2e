#include "verify/step_oracle.h"

#include <algorithm>
#include <cstring>

#include "base/data_type.h"
#include "base/shape.h"
#include "kernel/evaluate.h"
#include "plan/fragments.h"
#include "plan/joint.h"
#include "reference/evaluate.h"
#include "reference/strided_copy.h"
#include "runtime/tunings.h"

namespace ingot::verification {
namespace {

/// A host copy of a view's memory, from its first element to its last.
struct HostView {
  Tensor elements;
  Shape shape;
  Shape strides;

  Tensor dense() const {
    Tensor tensor = uninitialized_tensor(elements.type(), shape);
    if (tensor.element_count() > 0) reference::copy_strided(elements, 0, strides, tensor);
    return tensor;
  }

  /// Where each element lies, in row-major order.
  std::vector<int64_t> offsets() const {
    std::vector<int64_t> all(element_count(shape));
    Shape position(shape.size());
    for (int64_t& offset : all) {
      for (size_t axis = 0; axis < shape.size(); ++axis) offset += position[axis] * strides[axis];
      ingot::advance(position, shape);
    }
    return all;
  }
};

HostView fetch(Session& session, const View& view, const void* address) {
  HostView copy = {{}, evaluate(view.shape, session.sizes), evaluate(view.strides, session.sizes)};
  int64_t length = 1;
  for (size_t axis = 0; axis < copy.shape.size(); ++axis) length += (copy.shape[axis] - 1) * copy.strides[axis];
  copy.elements = uninitialized_tensor(view.element, {element_count(copy.shape) > 0 ? length : 0});
  session.read(copy.elements.raw_data(), address, copy.elements.byte_count());
  return copy;
}

/// The elements that a step writes to one output: their offsets in its `HostView`, and their expected values.
struct ExpectedWrites {
  std::vector<int64_t> offsets;
  Tensor values;
};

std::byte* element_in(Tensor& tensor, int64_t offset) {
  return static_cast<std::byte*>(tensor.raw_data()) + offset * size_of(tensor.type());
}

Tensor gathered(Tensor from, const std::vector<int64_t>& offsets, const Shape& shape) {
  Tensor result = uninitialized_tensor(from.type(), shape);
  for (int64_t at = 0; at < std::ssize(offsets); ++at) {
    std::memcpy(element_in(result, at), element_in(from, offsets[at]), size_of(from.type()));
  }
  return result;
}

/// A kernel may write only part of a buffer. Unwritten elements are recognised by a fill pattern that no float result
/// has.
std::vector<ExpectedWrites> expected_from_kernel(const kernel::Kernel& kernel, const Sizes& sizes,
                                                 const std::vector<HostView>& inputs,
                                                 const std::vector<HostView>& outputs) {
  constexpr auto unwritten = std::byte{0xff};
  std::vector<Tensor> read;
  for (const HostView& input : inputs) read.push_back(input.elements);
  std::vector<Tensor> written;
  for (const HostView& output : outputs) {
    Tensor& tensor = written.emplace_back(uninitialized_tensor(output.elements.type(), output.elements.shape()));
    std::fill_n(element_in(tensor, 0), tensor.byte_count(), unwritten);
  }
  kernel::evaluate(kernel, sizes, read, written);

  std::vector<ExpectedWrites> expected;
  for (size_t at = 0; at < outputs.size(); ++at) {
    std::vector<int64_t> offsets = outputs[at].offsets();
    const auto erased = std::erase_if(offsets, [&](int64_t offset) {
      return std::all_of(element_in(written[at], offset), element_in(written[at], offset + 1),
                         [&](std::byte byte) { return byte == unwritten; });
    });
    Tensor values = gathered(written[at], offsets, erased == 0 ? outputs[at].shape : Shape{std::ssize(offsets)});
    expected.push_back({std::move(offsets), std::move(values)});
  }
  return expected;
}

std::vector<ExpectedWrites> expected_from_node(Op op, Sizes sizes, const std::vector<HostView>& inputs,
                                               const std::vector<HostView>& outputs) {
  Node node = {std::move(op), Values(inputs.size()), {}};
  for (const HostView& output : outputs) node.outputs.push_back({output.elements.type(), to_dims(output.shape)});
  std::vector<Tensor> operands;
  for (const HostView& input : inputs) operands.push_back(input.dense());
  std::vector<ExpectedWrites> expected;
  for (Tensor& result : reference::evaluate(node, operands, sizes)) {
    expected.push_back({outputs[expected.size()].offsets(), std::move(result)});
  }
  return expected;
}

HostView dense_host_view(Tensor tensor) {
  const Shape shape = tensor.shape();
  return {std::move(tensor), shape, dense_strides(shape)};
}

/// Puts the expected values in their places.
void apply(ExpectedWrites& writes, HostView& output) {
  for (int64_t element = 0; element < std::ssize(writes.offsets); ++element) {
    std::memcpy(element_in(output.elements, writes.offsets[element]), element_in(writes.values, element),
                size_of(writes.values.type()));
  }
}

std::vector<ExpectedWrites> expected_from_step(const Step& step, const Sizes& sizes, std::vector<HostView> inputs,
                                               const std::vector<HostView>& outputs);

/// The parts' outputs are the step's, in order.
std::vector<ExpectedWrites> expected_from_parts(const Step& step, const Sizes& sizes, std::vector<HostView> operands,
                                                const std::vector<HostView>& outputs) {
  for (const HostView& output : outputs) {
    operands.push_back({Tensor(output.elements.type(), output.elements.shape()), output.shape, output.strides});
  }
  const auto host_views = [&](const std::vector<View>& views) {
    std::vector<HostView> result;
    for (const View& view : views) {
      result.push_back({operands[view.buffer].elements, evaluate(view.shape, sizes), evaluate(view.strides, sizes)});
    }
    return result;
  };
  std::vector<ExpectedWrites> expected;
  for (const Step& part : parts_of(step)) {
    for (ExpectedWrites& writes : expected_from_step(part, sizes, host_views(part.inputs), host_views(part.outputs))) {
      apply(writes, operands[step.inputs.size() + expected.size()]);
      expected.push_back(std::move(writes));
    }
  }
  return expected;
}

std::vector<ExpectedWrites> expected_from_step(const Step& step, const Sizes& sizes, std::vector<HostView> inputs,
                                               const std::vector<HostView>& outputs) {
  if (std::holds_alternative<Joint>(step.work)) return expected_from_parts(step, sizes, inputs, outputs);
  if (has_tail(step)) {
    const Step layer = without_tail(step);
    const std::vector<HostView> operands(inputs.begin(), inputs.begin() + std::ssize(layer.inputs));
    inputs.push_back(dense_host_view(expected_from_step(layer, sizes, operands, {outputs[0]})[0].values));
    return expected_from_kernel(*step.fragment, sizes, inputs, outputs);
  }
  if (step.fragment) {
    const kernel::Kernel kernel = bias_kernel(step);
    const HostView room = dense_host_view(Tensor(kernel.body.back().type, evaluate(kernel.rows, sizes)));
    Tensor bias = expected_from_kernel(kernel, sizes, inputs, {room})[0].values;
    inputs.resize(3);
    inputs.push_back(dense_host_view(std::move(bias)));
  }
  return std::visit(
      [&]<typename Kind>([[maybe_unused]] const Kind& work) -> std::vector<ExpectedWrites> {
        if constexpr (std::is_same_v<Kind, kernel::Kernel>) return expected_from_kernel(work, sizes, inputs, outputs);
        if constexpr (std::is_convertible_v<Kind, Op>) return expected_from_node(work, sizes, inputs, outputs);
        return {};
      },
      step.work);
}

/// Several times the error of a correct kernel in one step, and a fraction of the tolerance for a whole model.
Tolerance tolerance_of(const Step& step, const StepOptions& options) {
  const bool is_kernel = std::holds_alternative<kernel::Kernel>(step.work);
  Tolerance tolerance = {allows_tf32(step, options) && !is_kernel ? 3e-3 : 5e-5, true};
  for (const std::vector<View>* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) {
      if (view.element == DataType::bfloat16) tolerance.limit = std::max(tolerance.limit, 2e-2);
      if (view.element == DataType::float16 || is_8bit(view.element)) tolerance.limit = std::max(tolerance.limit, 3e-3);
    }
  }
  return tolerance;
}

void audit_step(Session& session, const Dispatch& dispatch, StepAudit& audit) {
  const Step& step = dispatch.step;
  const auto fetch_all = [&](const std::vector<View>& views, auto addresses) {
    std::vector<HostView> copies;
    for (const View& view : views) copies.push_back(fetch(session, view, addresses[copies.size()]));
    return copies;
  };
  const std::vector<HostView> inputs = fetch_all(step.inputs, dispatch.operands.inputs);
  dispatch.launch.run(dispatch.operands);
  std::vector<HostView> outputs = fetch_all(step.outputs, dispatch.operands.outputs);

  std::vector<ExpectedWrites> expected = expected_from_step(step, session.sizes, inputs, outputs);

  const StepOptions& options = session.executable().plan().options;
  const Tolerance tolerance = tolerance_of(step, options);
  for (size_t at = 0; at < expected.size(); ++at) {
    if (is_scratch(step, static_cast<int>(at))) continue;
    const auto& [offsets, values] = expected[at];
    Difference difference = compare(gathered(outputs[at].elements, offsets, values.shape()), values, tolerance);
    if (difference.exceeds(tolerance) && !audit.first_wrong) {
      audit.first_wrong = {&step, tactic_at(step, options, session.sizes).name, std::move(difference)};
    }
    apply(expected[at], outputs[at]);
    session.copy(dispatch.operands.outputs[at], outputs[at].elements.raw_data(), outputs[at].elements.byte_count(),
                 Queue::Direction::to_device);
  }
}

}  // namespace

StepAudit audit_steps(const std::shared_ptr<const Executable>& engine, const NamedTensors& inputs) {
  StepAudit audit;
  audit.outputs =
      run(engine, inputs, [&](Session& session, const Dispatch& dispatch) { audit_step(session, dispatch, audit); });
  return audit;
}

}  // namespace ingot::verification
