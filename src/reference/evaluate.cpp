// Whole graphs, and the nodes that hold graphs or define sizes.

#include "reference/evaluate.h"

#include <algorithm>

#include "base/error.h"
#include "base/io/bytes.h"
#include "base/overloaded.h"
#include "base/reporter.h"
#include "base/shape.h"
#include "base/text.h"
#include "graph/check.h"
#include "plugin/instance.h"
#include "reference/kinds.h"
#include "reference/walk.h"

namespace ingot::reference {
namespace {

using Tensors = std::vector<Tensor>;

void define_size(const Atom& size, int64_t value, Sizes& sizes) {
  if (value < size.range.min || value > size.range.max) {
    fail(Code::invalid_argument, "the size {} is {}, outside its range of {} to {}", size.name, value, size.range.min,
         size.range.max);
  }
  sizes.set(size.id, value);
}

const Atom* as_unknown_size(const Expr& dimension, const Sizes& sizes) {
  const Atom* atom = dimension.as_atom();
  return atom != nullptr && atom->kind == Atom::Kind::size && !sizes.find(atom->id) ? atom : nullptr;
}

/// Gives the unknown sizes in `types` the values that the tensors have there, and checks all the rest.
void bind_sizes(const std::vector<Type>& types, std::span<const Tensor> tensors, Sizes& sizes) {
  if (types.size() != tensors.size()) {
    fail(Code::invalid_argument, "expected {} tensors, but got {}", types.size(), tensors.size());
  }
  for (size_t at = 0; at < types.size(); ++at) {
    const Shape& shape = tensors[at].shape();
    for (size_t axis = 0; axis < std::min(shape.size(), types[at].shape.size()); ++axis) {
      if (const Atom* size = as_unknown_size(types[at].shape[axis], sizes)) define_size(*size, shape[axis], sizes);
    }
  }
  for (size_t at = 0; at < types.size(); ++at) {
    const Type expected = {types[at].element, with_sizes(types[at].shape, sizes)};
    const Type given = {tensors[at].type(), to_dims(tensors[at].shape())};
    if (given != expected) {
      fail(Code::invalid_argument, "tensor {} must be {}, but is {}", at, to_string(expected), to_string(given));
    }
  }
}

Tensors run_graph(const Graph& graph, std::span<const Tensor> inputs, Sizes sizes) {
  std::vector<Type> input_types;
  for (const Value input : graph.inputs()) input_types.push_back(input.type());
  bind_sizes(input_types, inputs, sizes);

  std::vector<Check> untested = graph.checks();
  const auto test_checks = [&] { std::erase_if(untested, [&](const Check& c) { return test_if_known(c, sizes); }); };
  test_checks();

  const TensorTable values = walk(graph, inputs, [&](const Node& node, std::span<const Tensor> operands) {
    Tensors results = evaluate(node, operands, sizes);
    if (!node.defines.empty()) test_checks();
    return results;
  });
  Tensors outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(values[output.value.id()].value());
  return outputs;
}

Tensor stack(const Tensors& slices, const Type& type, const Sizes& sizes) {
  if (slices.empty()) {
    // The body never ran, so the sizes that it defines are unknown and taken as 0.
    Shape shape;
    for (const Expr& size : type.shape) shape.push_back(is_known(size, sizes) ? ingot::evaluate(size, sizes) : 0);
    shape[0] = 0;
    return {type.element, shape};
  }
  const bool has_first_axis = slices[0].shape().size() == type.shape.size();
  const auto row_shape = [&](const Tensor& x) {
    return Shape(x.shape().begin() + (has_first_axis ? 1 : 0), x.shape().end());
  };
  Shape shape = row_shape(slices[0]);
  int64_t rows = 0;
  for (const Tensor& slice : slices) {
    if (row_shape(slice) != shape) {
      fail(Code::invalid_argument, "the slices of a stacked output differ in shape: {} and {}",
           shape_text(slices[0].shape()), shape_text(slice.shape()));
    }
    rows += has_first_axis ? slice.shape()[0] : 1;
  }
  shape.insert(shape.begin(), rows);
  return compute(op::Concat{0}, {slices, sizes, type.element, shape});
}

Tensors run_loop(const op::Loop& loop, const Node& node, std::span<const Tensor> inputs, const Sizes& sizes) {
  const int64_t most_trips = element_at(inputs[0], 0).integer();
  Tensors arguments(inputs.begin(), inputs.end());
  std::vector<Tensors> slices(node.outputs.size() - loop.carried);
  for (int64_t trip = 0; trip < most_trips && element_at(arguments[1], 0).integer() != 0; ++trip) {
    arguments[0] = Tensor::from<int64_t>({}, {trip});
    const Tensors results = run_graph(*loop.body, arguments, sizes);
    std::copy_n(results.begin(), 1 + loop.carried, arguments.begin() + 1);
    for (size_t at = 0; at < slices.size(); ++at) slices[at].push_back(results[1 + loop.carried + at]);
  }
  Tensors outputs(arguments.begin() + 2, arguments.begin() + 2 + loop.carried);
  for (const Tensors& stacked : slices) outputs.push_back(stack(stacked, node.outputs[outputs.size()], sizes));
  return outputs;
}

Tensors run_node(const Node& node, std::span<const Tensor> inputs, Sizes& sizes) {
  for (const Expr& size : node.defines) sizes.unset(size.as_atom()->id);
  const auto with_bound_sizes = [&](Tensors outputs) {
    bind_sizes(node.outputs, outputs, sizes);
    return outputs;
  };
  const Overloaded run = {
      [](const op::Input& input) -> Tensors { fail(Code::internal, "input {} has no value", quote(input.name)); },
      [](const op::Constant& constant) -> Tensors { return {constant.value}; },
      [&](const op::ReadSize&) -> Tensors {
        define_size(*node.defines[0].as_atom(), element_at(inputs[0], 0).integer(), sizes);
        return {};
      },
      [&](const op::Plugin&) { return evaluate_plugin(node, inputs, sizes); },
      [&](const op::If& branch) -> Tensors {
        const Graph& taken = element_at(inputs[0], 0).integer() != 0 ? *branch.then_branch : *branch.else_branch;
        return with_bound_sizes(run_graph(taken, inputs.subspan(1), sizes));
      },
      [&](const op::Loop& loop) -> Tensors { return with_bound_sizes(run_loop(loop, node, inputs, sizes)); },
      [&](const auto& kind) -> Tensors {
        const Type& type = node.outputs[0];
        return {compute(kind, {inputs, sizes, type.element, ingot::evaluate(type.shape, sizes)})};
      },
  };
  return std::visit(run, node.op);
}

}  // namespace

Tensor Invocation::new_result() const {
  return uninitialized_tensor(element, shape);
}

void for_each_position(const Shape& shape, const std::function<void(const Shape&, int64_t)>& visit) {
  Shape position(shape.size());
  const int64_t count = element_count(shape);
  for (int64_t offset = 0; offset < count; ++offset) {
    poll_cancellation();
    visit(position, offset);
    ingot::advance(position, shape);
  }
}

std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, Sizes& sizes) {
  try {
    ensure(inputs.size() == node.inputs.size(), "a node is given all its inputs");
    return run_node(node, inputs, sizes);
  } catch (const std::exception&) {
    throw current_error(node.origin.text());
  }
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  return run_graph(graph, inputs, {});
}

}  // namespace ingot::reference
