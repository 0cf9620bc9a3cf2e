#include <cmath>

#include "import/operators.h"

namespace ingot::frontend {
namespace {

using Reducer = Array (*)(const Array&, const Axes&);

template <Reducer reducer>
Outputs reducing(NodeContext& node) {
  const Array x = node.input(0);
  Axes axes = normalize_axes(node.integers_or_input("axes", 1).value_or(Shape()), x.rank());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  const Array result = cast(reducer(x, axes), x.type());
  return node.flag("keepdims", true) ? result : squeeze(result, axes);
}

/// A float type with room for squares and exponentials.
Array as_real(const Array& x) {
  return is_float(x.type()) ? promoted(x) : cast(x, DataType::float64);
}

template <Reduction reduction>
Array plainly(const Array& x, const Axes& axes) {
  return reduce(x, reduction, axes);
}

Array l1_norm(const Array& x, const Axes& axes) {
  return sum(apply(Function::abs, x), axes);
}

Array sum_of_squares(const Array& x, const Axes& axes) {
  return sum(promoted(x) * promoted(x), axes);
}

Array l2_norm(const Array& x, const Axes& axes) {
  return apply(Function::sqrt, sum_of_squares(as_real(x), axes));
}

Array log_sum(const Array& x, const Axes& axes) {
  return apply(Function::log, sum(as_real(x), axes));
}

Array log_sum_exp(const Array& x, const Axes& axes) {
  const Array largest = reduce(as_real(x), Reduction::max, axes);
  const Array shift = where(apply(Function::abs, largest) < HUGE_VAL, largest, 0);
  return log_sum(apply(Function::exp, as_real(x) - shift), axes) + shift;
}

template <Reduction reduction>
Outputs import_arg_extreme(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  const Array place = arg_extreme(x, reduction, axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? place : squeeze(place, {axis});
}

template <Reduction reduction>
Outputs import_cumulative(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = normalize_axis(node.constant_scalar(1).integer(), x.rank());
  return cumulative(x, {reduction, axis, node.flag("exclusive"), node.flag("reverse")});
}

}  // namespace

Family reduction_operators() {
  static constexpr Operator table[] = {
      {"ArgMax", 1, import_arg_extreme<Reduction::max>},
      {"ArgMin", 1, import_arg_extreme<Reduction::min>},
      {"CumProd", 26, import_cumulative<Reduction::product>},
      {"CumSum", 11, import_cumulative<Reduction::sum>},
      {"ReduceL1", 1, reducing<l1_norm>},
      {"ReduceL2", 1, reducing<l2_norm>},
      {"ReduceLogSum", 1, reducing<log_sum>},
      {"ReduceLogSumExp", 1, reducing<log_sum_exp>},
      {"ReduceMax", 1, reducing<plainly<Reduction::max>>},
      {"ReduceMean", 1, reducing<mean>,
       "The mean of no elements is 0, as in ONNX Runtime. EmbeddingBag's export relies on it."},
      {"ReduceMin", 1, reducing<plainly<Reduction::min>>},
      {"ReduceProd", 1, reducing<plainly<Reduction::product>>},
      {"ReduceSum", 1, reducing<sum>},
      {"ReduceSumSquare", 1, reducing<sum_of_squares>},
  };
  return {"Reductions", table};
}

}  // namespace ingot::frontend
