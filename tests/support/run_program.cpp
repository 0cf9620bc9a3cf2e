#include "support/run_program.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"
#include "graph/check.h"
#include "kernel/evaluate.h"
#include "plan/fragments.h"
#include "reference/evaluate.h"

namespace ingot::test {
namespace {

using Tensors = std::vector<Tensor>;

void bind_unknown_sizes(const Dims& dims, const Shape& shape, Sizes& sizes) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!is_known(dims[axis], sizes)) sizes.set(dims[axis].as_atom()->id, shape[axis]);
  }
}

void check_view_rules(const Step& step) {
  const auto is_contiguous = [](const View& view, int axis) {
    return view.shape[axis] == 1 || view.strides[axis] == 1;
  };
  const auto is_dense = [](const View& view) { return view.offset == 0 && view.strides == dense_strides(view.shape); };
  const auto& in = step.inputs;
  if (std::holds_alternative<op::MatMul>(step.work)) {
    for (const View& view : {in[0], in[1]})
      ensure(is_contiguous(view, 1) || is_contiguous(view, 2), "a matrix is row-major or column-major");
    ensure(is_contiguous(step.outputs[0], 2), "a MatMul's result has contiguous rows");
  } else if (std::holds_alternative<op::Attention>(step.work)) {
    for (const View& view : {in[0], in[1], in[2], step.outputs[0]})
      ensure(is_contiguous(view, 3), "a head is contiguous");
  } else if (std::holds_alternative<op::Conv>(step.work)) {
    ensure(is_dense(in[1]), "a filter is dense");
  } else if (!std::holds_alternative<kernel::Kernel>(step.work) &&
             !std::holds_alternative<op::CachedAttention>(step.work)) {
    ensure(std::ranges::all_of(in, is_dense) && std::ranges::all_of(step.outputs, is_dense),
           "other operands are dense");
  }
}

class ProgramRun {
 public:
  ProgramRun(const Program& program, Sizes sizes, const StepObserver& observer)
      : program_(program), sizes_(std::move(sizes)), memory_(program.buffers.size()), observer_(observer) {}

  Tensors run(std::span<const Tensor> inputs) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      bind_unknown_sizes(program_.buffers[program_.inputs[k]].type.shape, inputs[k].shape(), sizes_);
      memory_[program_.inputs[k]] = inputs[k];
    }
    for (const Step& step : program_.steps) {
      for (const Check& check : program_.checks) test_if_known(check, sizes_);
      const bool is_observed = observer_ && !std::holds_alternative<Branch>(step.work) &&
                               !std::holds_alternative<Repeat>(step.work) && !step.outputs.empty();
      Tensors before = is_observed ? copy_buffers(step) : Tensors();
      run_step(step);
      if (is_observed) observer_(step, sizes_, std::move(before), copy_buffers(step));
      if (!stores_result(step)) memory_[step.outputs[0].buffer].reset();
    }
    Tensors outputs;
    for (const int buffer : program_.outputs) outputs.push_back(memory_of(buffer));
    return outputs;
  }

 private:
  /// New memory is poisoned, so that an element that is never written shows.
  Tensor& memory_of(int index) {
    const Buffer& buffer = program_.buffers[index];
    if (buffer.role == Buffer::Role::constant) memory_[index] = buffer.constant;
    if (!memory_[index]) {
      Tensor& fresh = memory_[index].emplace(buffer.type.element, evaluate(buffer.type.shape, sizes_));
      const Scalar poison = is_float(fresh.type()) ? Scalar(std::numeric_limits<double>::quiet_NaN()) : Scalar(-99);
      for (int64_t i = 0; i < fresh.element_count(); ++i) set_element(fresh, i, poison);
    }
    return *memory_[index];
  }

  Tensors copy_buffers(const Step& step) {
    Tensors copies(memory_.size());
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        const Tensor& tensor = memory_of(view.buffer);
        copies[view.buffer] = Bytes::copy_of(Bytes::of(tensor).text()).to_tensor(tensor.type(), tensor.shape());
      }
    }
    return copies;
  }

  /// Visits each element's place in a dense copy of the view, and in its buffer.
  void for_each_element(const View& view, const std::function<void(int64_t, int64_t)>& visit) {
    const Shape shape = evaluate(view.shape, sizes_);
    const Shape strides = evaluate(view.strides, sizes_);
    const int64_t start = evaluate(view.offset, sizes_);
    const int64_t limit = memory_of(view.buffer).element_count();
    Shape position(shape.size());
    for (int64_t i = 0, count = element_count(shape); i < count; ++i, advance(std::span(position), shape)) {
      int64_t offset = start;
      for (size_t axis = 0; axis < shape.size(); ++axis) offset += position[axis] * strides[axis];
      ensure(offset >= 0 && offset < limit &&
                 std::ranges::count_if(
                     strides, [](int64_t s) { return s < 0; }) == 0,
             "a view lies within its buffer, and runs forwards");
      visit(i, offset);
    }
  }

  Tensor read(const View& view) {
    Tensor copy(view.element, evaluate(view.shape, sizes_));
    for_each_element(view,
                     [&](int64_t i, int64_t at) { set_element(copy, i, element_at(memory_of(view.buffer), at)); });
    return copy;
  }

  void write(const View& view, const Tensor& values) {
    ensure(values.shape() == evaluate(view.shape, sizes_), "a result has the shape of its view");
    for_each_element(view,
                     [&](int64_t i, int64_t at) { set_element(memory_of(view.buffer), at, element_at(values, i)); });
  }

  void run_step(const Step& step) {
    check_view_rules(step);
    for (const View& view : step.outputs) {
      const Buffer::Role role = program_.buffers[view.buffer].role;
      ensure(role == Buffer::Role::temporary || role == Buffer::Role::output, "no step writes an input or a constant");
    }
    if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) return run_kernel(*kernel, step);
    if (has_tail(step)) {
      run_step(without_tail(step));
      return run_step(tail_of(step));
    }

    Tensors inputs;
    for (const View& view : step.inputs) inputs.push_back(read(view));
    if (step.fragment) replace_by_bias(step, inputs);
    const Tensors results = results_of(step, inputs);
    for (size_t k = 0; k < results.size(); ++k) {
      if (!step.defines.empty()) bind_unknown_sizes(step.outputs[k].shape, results[k].shape(), sizes_);
    }
    for (size_t k = 0; k < results.size(); ++k) write(step.outputs[k], results[k]);
  }

  void replace_by_bias(const Step& step, Tensors& inputs) const {
    const kernel::Kernel kernel = bias_kernel(step);
    Tensor bias(kernel.body.back().type, evaluate(kernel.rows, sizes_));
    if (!kernel::evaluate(kernel, sizes_, inputs, {&bias, 1}))
      fail(Code::invalid_argument, "a subscript is out of range");
    inputs.erase(inputs.begin() + 3, inputs.end());
    inputs.push_back(bias);
  }

  void run_kernel(const kernel::Kernel& kernel, const Step& step) {
    Tensors inputs;
    Tensors outputs;
    for (const View& view : step.inputs) inputs.push_back(memory_of(view.buffer));
    for (const View& view : step.outputs) outputs.push_back(memory_of(view.buffer));
    if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.element_count() == 0; })) return;
    if (!kernel::evaluate(kernel, sizes_, inputs, outputs)) fail(Code::invalid_argument, "a subscript is out of range");
  }

  Tensors results_of(const Step& step, const Tensors& inputs) {
    if (const auto* branch = std::get_if<Branch>(&step.work)) {
      const Program& taken = element_at(inputs[0], 0).integer() != 0 ? *branch->then_program : *branch->else_program;
      return ProgramRun(taken, sizes_, observer_).run(std::span(inputs).subspan(1));
    }
    if (const auto* repeat = std::get_if<Repeat>(&step.work)) return run_loop(*repeat, step, inputs);

    Node node = {.inputs = Values(inputs.size()), .defines = step.defines};
    for (const View& view : step.outputs) node.outputs.push_back({view.element, view.shape});
    std::visit(
        [&]<typename Kind>([[maybe_unused]] const Kind& kind) {
          if constexpr (std::is_convertible_v<Kind, Op>) node.op = kind;
        },
        step.work);
    return reference::evaluate(node, inputs, sizes_);
  }

  Tensors run_loop(const Repeat& repeat, const Step& step, Tensors arguments) {
    const int64_t most_trips = element_at(arguments[0], 0).integer();
    std::vector<Tensors> trips;
    while (trips.size() < most_trips && element_at(arguments[1], 0).integer() != 0) {
      arguments[0] = Tensor::from<int64_t>({}, {std::ssize(trips)});
      trips.push_back(ProgramRun(*repeat.body, sizes_, observer_).run(arguments));
      std::copy_n(trips.back().begin(), 1 + repeat.carried, arguments.begin() + 1);
    }
    Tensors results(arguments.begin() + 2, arguments.begin() + 2 + repeat.carried);
    for (size_t k = results.size(); k < step.outputs.size(); ++k) {
      const Dims& dims = step.outputs[k].shape;
      Shape shape = trips.empty() ? evaluate(Dims(dims.begin() + 1, dims.end()), sizes_) : trips[0][k + 1].shape();
      const int64_t slice = element_count(shape);
      shape.insert(shape.begin(), std::ssize(trips));
      Tensor& stacked = results.emplace_back(step.outputs[k].element, shape);
      for (int64_t i = 0; i < stacked.element_count(); ++i) {
        set_element(stacked, i, element_at(trips[i / slice][k + 1], i % slice));
      }
    }
    return results;
  }

  const Program& program_;
  Sizes sizes_;
  std::vector<std::optional<Tensor>> memory_;
  const StepObserver& observer_;
};

}  // namespace

std::vector<Tensor> run_program(const Program& program, std::span<const Tensor> inputs, const StepObserver& observer) {
  return ProgramRun(program, {}, observer).run(inputs);
}

}  // namespace ingot::test
