// The random heavy operations, with the movement that models put around them.

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "support/graph_maker.h"

namespace ingot::test {

Epilogue GraphMaker::random_epilogue(Values& inputs, const Type& result) {
  using enum Activation::Kind;
  Epilogue epilogue;
  if (!is_float(result.element) || one_in(2)) return epilogue;
  epilogue.has_bias = one_in(2);
  if (epilogue.has_bias) inputs.push_back(fresh({result.element, {result.shape.back()}}, false).value);
  epilogue.activation.kind = one_of({none, relu, leaky_relu, clip, sigmoid, tanh, silu, hard_swish, gelu, gelu_tanh});
  if (epilogue.activation.kind == leaky_relu) epilogue.activation.alpha = 0.125F;
  if (epilogue.activation.kind == clip) epilogue.activation = {clip, -0.5F, 0.75F};
  if (one_in(2)) {
    epilogue.residual = one_of({Epilogue::Residual::before_activation, Epilogue::Residual::after_activation});
    inputs.push_back(partner(result).value);
  }
  return epilogue;
}

GraphMaker::Item GraphMaker::contraction_operand(const Item& x, int rank) {
  const bool is_wide_integer = x.value.element() == DataType::int32 || x.value.element() == DataType::int64;
  return with_rank(is_wide_integer ? x : as_float(x), rank);
}

GraphMaker::Item GraphMaker::matmul(const Item& x) {
  const Item a = contraction_operand(x, std::max(x.value.rank(), 2));
  const DataType type = a.value.element();
  const Expr k = a.shape().back();
  Type result = a.value.type();
  result.shape.back() = between(1, options_.longest_axis);

  Item b;
  if (one_in(4)) {
    // A times the transpose of a value of the same type, as in attention scores.
    Axes order;
    for (int axis = 0; axis < a.value.rank(); ++axis) order.push_back(axis);
    std::swap(order.end()[-1], order.end()[-2]);
    b = partner(a.value.type());
    b.value = builder_.transpose(b.value, order);
    result.shape.back() = b.shape().back();
  } else {
    Dims shape = one_in(3) ? result.shape : Dims(2, result.shape.back());
    shape.end()[-2] = k;
    b = fresh({type, shape}, shape.size() > 2);
  }
  Values inputs = {a.value, b.value};
  const Epilogue epilogue = random_epilogue(inputs, result);
  const double bound = a.bound * b.bound * std::sqrt(most_elements_in({k})) + (inputs.size() > 2 ? 2 : 0);
  return {builder_.matmul(inputs, {epilogue}), bound, !is_float(type)};
}

GraphMaker::Item GraphMaker::conv(const Item& x) {
  const Item image = with_rank(as_float(x), std::clamp(x.value.rank(), 3, 5));
  const auto channels = image.shape().back().constant();
  if (!channels || *channels == 0) return x;

  op::Conv how;
  how.transposed = one_in(6);
  how.groups = one_of<int64_t>({1, 1, 1, *channels, *channels % 2 == 0 ? 2 : 1});
  const bool keeps_size = !how.transposed && !one_in(3);
  Dims weights = {how.groups * between(1, how.groups == 1 ? options_.longest_axis : 2)};
  for (int axis = 1; axis + 1 < image.value.rank(); ++axis) {
    if (image.shape()[axis].range().min <= 0) return x;
    weights.emplace_back(between(1, 3));
    how.strides.push_back(keeps_size ? 1 : between(1, 2));
    how.dilations.push_back(one_in(4) ? 2 : 1);
    const int64_t reach = (weights.back().offset() - 1) * how.dilations.back();
    how.pads_begin.emplace_back(between(0, reach));
    how.pads_end.push_back(reach - how.pads_begin.back());
  }
  weights.emplace_back(*channels / how.groups);

  const auto convolve = [&] {
    Values inputs = {image.value, fresh({image.value.element(), weights}, false).value};
    op::Conv whole = how;
    whole.epilogue = random_epilogue(inputs, builder_.conv(inputs, how).type());
    return builder_.conv(inputs, whole);
  };
  Values parts = {convolve()};
  if (one_in(4)) parts.push_back(convolve());
  if (keeps_size && one_in(4)) parts.push_back(image.value);
  const double bound = image.bound * std::sqrt(most_elements_in({weights.begin() + 1, weights.end()})) + 2;
  return {builder_.concat(parts, image.value.rank() - 1), bound};
}

GraphMaker::Item GraphMaker::attention(const Item& x) {
  const Item tokens = with_rank(as_float(x), 3);
  const DataType type = tokens.value.element();
  const Expr batch = tokens.shape()[0];
  const Expr length = tokens.shape()[1];
  const Expr width = tokens.shape()[2];
  const int64_t key_heads = between(1, 2);
  const int64_t heads = key_heads * one_of({1, 1, 2});
  const int64_t head_size = between(1, options_.longest_axis);
  if (most_elements_in({batch, length, length, heads}) > 8 * options_.most_elements) return x;

  // Queries, keys and values are slices of one projection.
  Item weights = fresh({type, {width, (heads + 2 * key_heads) * head_size}}, false);
  weights.value = builder_.map(
      Function::mul, {weights.value, number(weights, 1 / (tokens.bound * std::sqrt(most_elements_in({width}))))});
  const Value projected = builder_.matmul({tokens.value, weights.value});
  Values inputs;
  int64_t start = 0;
  for (const int64_t count : {heads, key_heads, key_heads}) {
    const Value part = builder_.slice(projected, 2, start * head_size, count * head_size);
    inputs.push_back(builder_.transpose(builder_.reshape(part, {batch, length, count, head_size}), {0, 2, 1, 3}));
    start += count;
  }

  const op::Attention how = {0.5F, one_in(2), one_in(3)};
  if (how.has_bias) inputs.push_back(fresh({type, {one_in(2) ? batch : 1, heads, length, length}}).value);
  const Value result = builder_.attention(inputs, how);
  if (one_in(4)) return {result};
  return {builder_.reshape(builder_.transpose(result, {0, 2, 1, 3}), {batch, length, heads * head_size})};
}

}  // namespace ingot::test
