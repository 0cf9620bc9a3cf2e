#include "import/operators.h"

namespace ingot::frontend {
namespace {

template <typename T>
Tensor vector_tensor(const std::vector<T>& values) {
  return Tensor::from({std::ssize(values)}, values);
}

Outputs import_constant(NodeContext& node) {
  Emitter& emitter = node.emitter();
  if (node.has("value_int")) return emitter.full(DataType::int64, {}, node.integer("value_int"));
  if (node.has("value_float")) return emitter.full(DataType::float32, {}, node.real("value_float"));
  if (node.has("value_ints")) return emitter.constant(vector_tensor(node.integers("value_ints")));
  if (node.has("value_floats")) return emitter.constant(vector_tensor(node.reals("value_floats")));
  if (node.has("value_string") || node.has("value_strings")) {
    fail(Code::unsupported, Remedy{"handle text outside the model"}, "strings are not supported");
  }
  return emitter.constant(node.tensor("value"));
}

Outputs import_constant_of_shape(NodeContext& node) {
  const Tensor value = node.has("value") ? node.tensor("value") : Tensor(DataType::float32, {1});
  if (value.element_count() != 1) fail_validation("its value must have one element");
  return node.emitter().full(value.type(), node.sizes(0), element_at(value, 0));
}

Outputs import_eye_like(NodeContext& node) {
  const Array x = node.input_of_rank(0, 2);
  return cast(equal(indices_along(x, 1) - indices_along(x, 0), node.integer("k", 0)),
              node.data_type("dtype", x.type()));
}

Outputs import_range(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const DataType type = node.input(0).type();
  const auto operand = [&](size_t position) {
    const Array x = sole_element(node.input(position));
    return emitter.simplified(is_float(type) ? promoted(x) : cast(x, DataType::int64));
  };
  const Array start = operand(0), limit = operand(1), delta = operand(2);
  const auto first = emitter.find_integers(start), last = emitter.find_integers(limit);
  const auto steps = emitter.find_integers(delta);
  if (steps && steps->front() == 0) fail_validation("its step is 0");
  if (first && last && steps && steps->front().is_constant()) {
    const int64_t step = steps->front().offset();
    const Expr span = step > 0 ? last->front() - first->front() : first->front() - last->front();
    const Expr count = ceil_div(max(span, 0), step > 0 ? Expr(step) : -Expr(step));
    return cast(emitter.iota({count}, first->front() + Expr::index(0, count) * step), type);
  }
  const Array quotient = cast(limit - start, DataType::float64) / cast(delta, DataType::float64);
  const Array count = maximum(cast(apply(Function::ceil, quotient), DataType::int64), 0);
  return cast(start + cast(emitter.arange(emitter.read_integer(count, SizeKind::count)), start.type()) * delta, type);
}

Outputs import_one_hot(NodeContext& node) {
  const Expr depth = node.size(1);
  const Array values = conformed(flattened(node.input(2)), {2}, "it takes one value for off and one for on");
  const int axis = node.axis(node.input(0).rank() + 1, -1);
  Array indices = cast(node.input(0), DataType::int64);
  if (node.opset() >= 11) indices = wrapped(indices, depth);
  const Array hot = equal(unsqueeze(indices, axis), placed_at(node.emitter().arange(depth), axis, indices.rank() + 1));
  return where(hot, pick(values, 0, 1), pick(values, 0, 0));
}

}  // namespace

Family generator_operators() {
  static constexpr Operator table[] = {
      {"Constant", 1, import_constant}, {"ConstantOfShape", 9, import_constant_of_shape},
      {"EyeLike", 9, import_eye_like},  {"OneHot", 9, import_one_hot},
      {"Range", 11, import_range},
  };
  return {"Constants and ranges", table};
}

}  // namespace ingot::frontend
