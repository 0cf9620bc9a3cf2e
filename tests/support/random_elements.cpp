// The random operations that compute: maps, reductions, and the nodes that are written by hand or hold graphs.

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "support/graph_maker.h"

namespace ingot::test {

GraphMaker::Item GraphMaker::unary(const Item& x) {
  using enum Function;
  const DataType type = x.value.element();
  const auto of_x = [&](Function function) { return builder_.map(function, {x.value}); };
  if (type == DataType::boolean) return x.moved(of_x(bit_not));
  if (!is_float(type)) return x.moved(of_x(one_of({neg, abs, sign, relu, bit_not})));
  switch (between(0, 5)) {
    case 0: return x.moved(of_x(one_of({neg, abs, relu})));
    case 1: return x.is_exact ? Item{of_x(one_of({floor, ceil, round, sign})), x.bound + 1, true} : x;
    case 2: return {of_x(one_of({gelu, gelu_tanh, asinh})), x.bound};
    case 3: return {builder_.map(one_of({exp, expm1, sinh, cosh, tan}), {of_x(sin)}), 3};
    case 4: {
      const Value positive = builder_.map(add, {of_x(abs), number(x, 1)});
      return {builder_.map(one_of({sqrt, rsqrt, log, log1p}), {positive}), 2};
    }
    default: return {of_x(one_of({tanh, sigmoid, erf, sin, cos, atan})), 1.5};
  }
}

GraphMaker::Item GraphMaker::binary(const Item& x) {
  using enum Function;
  const DataType type = x.value.element();
  Item y = partner(x.value.type());
  const auto of_both = [&](Function function) { return builder_.map(function, {x.value, y.value}); };
  if (type == DataType::boolean) return x.moved(of_both(one_of({bit_and, bit_or, bit_xor, equal})));
  if (!is_float(type)) {
    return x.moved(
        of_both(one_of({add, sub, mul, div, mod, fmod, min, max, bit_and, bit_xor, shift_left, shift_right})));
  }
  switch (between(0, 6)) {
    case 0: return {of_both(one_of({min, max})), std::max(x.bound, y.bound), x.is_exact && y.is_exact};
    case 1: return {of_both(mul), x.bound * y.bound};
    case 2: y.value = builder_.map(add, {builder_.map(abs, {y.value}), number(y, 1)}); return {of_both(div), x.bound};
    case 3: {
      const Type whole = {DataType::int64, x.shape()};
      const Value ramp = builder_.iota(whole, ingot::mod(flatten(identity_position(x.shape()), x.shape()), 3));
      y.value = builder_.cast(ramp, type);
      return {of_both(sub), x.bound + 2};
    }
    default: return {of_both(one_of({add, add, sub})), std::hypot(x.bound, y.bound)};
  }
}

GraphMaker::Item GraphMaker::choice(const Item& x) {
  using enum Function;
  const Item left = x.is_exact ? x : fresh(x.value.type());
  const Item right = fresh(x.value.type());
  const Value condition = builder_.map(one_of({less, less_equal, equal}), {left.value, right.value});
  if (options_.other_types && one_in(4)) return {condition, 1, true};
  const Item y = partner(x.value.type());
  return {builder_.map(select, {condition, x.value, y.value}), std::max(x.bound, y.bound), x.is_exact && y.is_exact};
}

GraphMaker::Item GraphMaker::conversion(const Item& x) {
  using enum Function;
  using enum DataType;
  if (!options_.other_types) return x;
  if (!is_float(x.value.element())) {
    return one_in(2) ? as_float(x)
                     : x.moved(builder_.cast(x.value, one_of({int8, uint8, int16, int32, uint32, int64})));
  }
  if (x.is_exact && one_in(2)) {
    const Value scaled = builder_.map(mul, {x.value, number(x, 8)});
    return x.moved(builder_.cast(scaled, one_of({int8, int32, int64, int64})));
  }
  return {builder_.cast(x.value, x.value.element() == float_type_ ? float32 : float_type_), x.bound};
}

GraphMaker::Item GraphMaker::reduction(const Item& x) {
  using enum Function;
  const Axes axes = some_axes(x);
  Dims window;
  for (const int axis : axes) window.push_back(x.shape()[axis]);
  // The min or max of an empty set of floats is infinite.
  const bool has_extremes = !is_float(x.value.element()) || product(window).range().min > 0;
  if (x.value.element() == DataType::boolean || (has_extremes && one_in(2))) {
    return x.moved(builder_.reduce(x.value, one_of({Reduction::min, Reduction::max}), axes));
  }
  if (!is_float(x.value.element())) {
    return x.moved(builder_.reduce(x.value, one_of({Reduction::sum, Reduction::product}), axes));
  }
  if (one_in(8)) return {builder_.reduce(builder_.map(cos, {x.value}), Reduction::product, axes)};
  return {builder_.reduce(x.value, Reduction::sum, axes), x.bound * static_cast<double>(most_elements_in(window))};
}

GraphMaker::Item GraphMaker::statistic(const Item& x) {
  using enum Function;
  if (x.value.element() == DataType::boolean) return x;
  const Item summary = moderated(unary(moderated(reduction(x))));
  const Value difference = builder_.map(sub, {x.value, builder_.broadcast(summary.value, x.shape())});
  return {difference, x.bound + summary.bound, !is_float(x.value.element())};
}

GraphMaker::Item GraphMaker::softmax(const Item& x) {
  const int axis = one_in(2) ? any_axis(x) : x.value.rank() - 1;
  return {builder_.softmax(as_float(x).value, axis)};
}

GraphMaker::Item GraphMaker::normalization(const Item& x) {
  using enum Function;
  // A large epsilon, since a row that is nearly constant would magnify rounding.
  const op::Normalize how = {some_axes(x), 0.25F, !one_in(4)};
  Value y = builder_.normalize(as_float(x).value, how);
  if (one_in(2)) y = builder_.map(mul, {y, fresh(y.type()).value});
  if (one_in(2)) y = builder_.map(add, {y, fresh(y.type()).value});
  return {y, 4};
}

GraphMaker::Item GraphMaker::handwritten(const Item& x) {
  if (x.value.element() == DataType::boolean) return x;
  const int axis = any_axis(x);
  const Expr extent = x.shape()[axis];
  const bool is_whole = !is_float(x.value.element());
  if (x.is_exact && one_in(3)) {
    const Values sorted = builder_.top_k(x.value, {ingot::min(extent, between(1, 3)), axis, one_in(2)});
    return x.moved(sorted[options_.other_types ? between(0, 1) : 0]);
  }
  if (extent.range().min > 0 && one_in(2)) {
    Dims shape = x.shape();
    shape[axis] = between(1, 3);
    Position target = identity_position(shape);
    target[axis] = Expr::datum(0, extent);
    const Value updates = fresh({x.value.element(), shape}).value;
    const Value where = subscripts(shape, extent);
    const auto combine = one_of<std::optional<Reduction>>({std::nullopt, Reduction::sum, Reduction::max});
    return {builder_.scatter(x.value, updates, {where}, {target, combine}), x.bound + 2, is_whole};
  }
  const Value sums = builder_.scan(x.value, {Reduction::sum, axis, one_in(2), one_in(2)});
  return {sums, x.bound * static_cast<double>(most_elements_in({extent})), is_whole};
}

GraphMaker::Item GraphMaker::control_flow(const Item& x) {
  using enum Function;
  const Type flag = {DataType::boolean, {}};
  const Type count = {DataType::int64, {}};
  if (one_in(2)) {
    const int axis = any_axis(x);
    const int id = next_size_++;
    const Expr size = Expr::size(id, fmt::format("k{}", id), {0, 3});
    builder_.read_size(subscripts({}, 4), size);
    return x.moved(builder_.slice(x.value, axis, 0, ingot::min(size, x.shape()[axis])));
  }

  const Item start = as_float(x);
  const Type type = start.value.type();
  const auto subgraph = [&](bool is_loop_body) {
    Builder inner;
    if (is_loop_body) {
      inner.input("trip", count);
      inner.output("go", inner.input("go", flag));
    }
    Value y = inner.input("x", type);
    if (one_in(2)) y = inner.softmax(y, 0);
    if (!one_in(4)) y = inner.map(one_of({neg, sin, tanh}), {y});
    inner.output("y", y);
    return std::make_shared<const Graph>(inner.finish());
  };
  const Value condition = fresh(flag).value;
  const Values results =
      one_in(2)
          ? builder_.control_flow(op::If{subgraph(false), subgraph(false)}, {condition, start.value}, {type}, {})
          : builder_.control_flow(op::Loop{subgraph(true), 1}, {subscripts({}, 3), condition, start.value}, {type}, {});
  return {results[0], std::max(start.bound, 1.0)};
}

}  // namespace ingot::test
