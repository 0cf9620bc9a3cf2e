// The builder's heavy nodes: MatMul, Conv, Attention and Recurrent.

#include <algorithm>

#include "base/data_type.h"
#include "graph/builder_state.h"

namespace ingot {
namespace {

int operand_count(const Epilogue& epilogue) {
  return epilogue.residual_input() + (epilogue.has_residual() ? 1 : 0);
}

/// Requires `x` to have `shape`, and returns it with exactly those expressions.
Value fit_shape(Builder& builder, Value x, const Dims& shape, std::string_view role) {
  if (x.shape() == shape) return x;
  const std::string message = fmt::format("{} is {} instead of {}", role, shape_text(x.shape()), shape_text(shape));
  builder.require(x.shape().size() == shape.size() ? 0 : -1, message);
  for (size_t axis = 0; axis < shape.size(); ++axis) builder.require_equal(x.shape()[axis], shape[axis], message);
  return with_equal_shape(builder, x, shape);
}

void fit_epilogue(Builder& builder, Values& inputs, const Epilogue& epilogue, const Dims& result) {
  if (epilogue.has_bias) {
    inputs[Epilogue::bias_input] = fit_shape(builder, inputs[Epilogue::bias_input], {result.back()}, "the bias");
  }
  if (epilogue.quantized) {
    inputs[Epilogue::scales_input] = fit_shape(builder, inputs[Epilogue::scales_input], {result.back()}, "the scales");
    fit_shape(builder, inputs[Epilogue::quant_params_input], {int{Epilogue::quant_param_count}}, "the quant params");
  }
  if (epilogue.has_residual()) inputs.back() = fit_shape(builder, inputs.back(), result, "the residual");
}

void require_multiple(Builder& builder, const Expr& whole, const Expr& part, std::string message) {
  if (whole == part || exact_quotient(whole, part)) return;
  builder.require(part == 0 ? Expr(-1) : -mod(whole, part), std::move(message), {whole, part});
}

Expr convolved_size(Builder& builder, const op::Conv& conv, int axis, const Expr& size, const Expr& window) {
  const Expr reach = (window - 1) * conv.dilations[axis] + 1;
  const Expr pads = conv.pads_begin[axis] + conv.pads_end[axis];
  if (conv.transposed) {
    const Expr result = (size - 1) * conv.strides[axis] + reach - pads;
    builder.require(result, "the padding leaves an output of size {}", {result});
    return result;
  }
  builder.require(conv.pads_begin[axis], "the padding {} is negative", {conv.pads_begin[axis]});
  builder.require(conv.pads_end[axis], "the padding {} is negative", {conv.pads_end[axis]});
  builder.require(size + pads - reach, "the window spans {} elements, but the padded input only {}",
                  {reach, size + pads});
  return floor_div(size + pads - reach, conv.strides[axis]) + 1;
}

}  // namespace

DataType Builder::State::contraction_result_type(const Values& inputs, const Epilogue& epilogue,
                                                 std::string_view kind) const {
  expect_inputs(inputs, operand_count(epilogue), kind);
  const DataType first = inputs[0].element();
  if (!epilogue.quantized) {
    for (const Value input : inputs) expect_element(input, first, "each operand");
    expect_reducible(inputs[0], Reduction::sum);
    return first;
  }
  const auto expect_storable = [&](DataType type) {
    if (!is_8bit(type) && (!is_float(type) || type == DataType::float64))
      fail_validation("a quantized {} takes no {}", kind, to_string(type));
  };
  if (!epilogue.has_bias) fail_validation("a quantized {} needs a bias", kind);
  expect_storable(first);
  expect_storable(epilogue.result);
  if (epilogue.has_residual()) expect_storable(inputs.back().element());
  expect_element(inputs[1], is_integer(first) ? DataType::int8 : first, "the weights");
  for (int input = Epilogue::bias_input; epilogue.is_vector_input(input); ++input) {
    expect_element(inputs[input], DataType::float32, "a bias or a scale");
  }
  return epilogue.result;
}

Value Builder::matmul(Values inputs, op::MatMul how) {
  const DataType element = state_->contraction_result_type(inputs, how.epilogue, "matmul");
  const Value a = inputs[0];
  const Value b = inputs[1];
  if (a.rank() < 2 || (b.rank() != 2 && b.rank() != a.rank())) {
    state_->fail_validation("the ranks do not suit a matrix product: {} and {}", shape_text(a.shape()),
                            shape_text(b.shape()));
  }

  Dims a_shape = a.shape();
  Dims b_shape = b.shape();
  Expr& b_inner = b_shape[b.rank() - 2];
  b_inner = a_shape.back() = common_size(*this, a_shape.back(), b_inner, "inner sizes differ", a, b);
  for (int axis = 0; axis < b.rank() - 2; ++axis) {
    a_shape[axis] = b_shape[axis] = common_size(*this, a_shape[axis], b_shape[axis], "batch sizes differ", a, b);
  }
  inputs[0] = with_equal_shape(*this, a, a_shape);
  inputs[1] = with_equal_shape(*this, b, b_shape);

  Type type = {element, std::move(a_shape)};
  type.shape.back() = b_shape.back();
  fit_epilogue(*this, inputs, how.epilogue, type.shape);
  return state_->add(how, std::move(inputs), std::move(type));
}

Value Builder::conv(Values inputs, op::Conv how) {
  const DataType element = state_->contraction_result_type(inputs, how.epilogue, "conv");
  const Value x = inputs[0];
  const Value weights = inputs[1];
  if (x.rank() < 3)
    state_->fail_validation("a convolution's input needs a spatial axis, but is {}", to_string(x.type()));
  state_->expect_rank(weights, x.rank(), "the weights");

  const int space = x.rank() - 2;
  for (const size_t count : {how.strides.size(), how.dilations.size(), how.pads_begin.size(), how.pads_end.size()}) {
    if (count != space)
      state_->fail_validation("strides, dilations and pads must each cover {} axes, not {}", space, count);
  }
  if (how.groups < 1 || std::ranges::min(how.strides) < 1 || std::ranges::min(how.dilations) < 1) {
    state_->fail_validation("groups, strides and dilations must be at least 1");
  }
  require_multiple(*this, weights.shape()[0], how.groups, "{} output channels do not divide into {} groups");
  Dims x_shape = x.shape();
  x_shape.back() = weights.shape().back() * how.groups;
  require_equal(x.shape().back(), x_shape.back(), "the input has {} channels, but the weights expect {}");
  inputs[0] = with_equal_shape(*this, x, x_shape);

  Type type = {element, {x_shape[0]}};
  for (int axis = 0; axis < space; ++axis) {
    type.shape.push_back(convolved_size(*this, how, axis, x_shape[axis + 1], weights.shape()[axis + 1]));
  }
  type.shape.push_back(weights.shape()[0]);
  fit_epilogue(*this, inputs, how.epilogue, type.shape);
  return state_->add(std::move(how), std::move(inputs), std::move(type));
}

Value Builder::attention(Values inputs, op::Attention how) {
  state_->expect_inputs(inputs, how.has_bias ? 4 : 3, "attention");
  const Value q = inputs[0];
  const Value k = inputs[1];
  const Value v = inputs[2];
  for (const Value input : inputs) state_->expect_rank(input, 4, "each operand of attention");
  state_->expect_float(q, "the queries");
  state_->expect_element(k, q.element(), "the keys");
  state_->expect_element(v, q.element(), "the values");

  const Expr& batch = q.shape()[0];
  const Expr& heads = q.shape()[1];
  const Expr& queries = q.shape()[2];
  const Expr& key_heads = k.shape()[1];
  const Expr& keys = k.shape()[2];
  require_multiple(*this, heads, key_heads, "{} query heads do not divide among {} key heads");
  inputs[1] = fit_shape(*this, k, {batch, key_heads, keys, q.shape()[3]}, "the key tensor");
  inputs[2] = fit_shape(*this, v, {batch, key_heads, keys, v.shape()[3]}, "the value tensor");
  if (how.has_bias) {
    const Value bias = inputs[3];
    if (bias.element() != DataType::float32) state_->expect_element(bias, q.element(), "the bias");
    require_multiple(*this, batch, bias.shape()[0], "a batch of {} cannot share {} biases");
    inputs[3] = fit_shape(*this, bias, {bias.shape()[0], heads, queries, keys}, "the bias");
  }
  return state_->add(how, std::move(inputs), {q.element(), {batch, heads, queries, v.shape()[3]}});
}

Value Builder::recurrent(Values inputs, op::Recurrent how) {
  state_->expect_inputs(inputs, 5, "recurrent");
  state_->expect_rank(inputs[0], 4, "the input of a recurrent layer");
  state_->expect_rank(inputs[1], 3, "the weights");
  for (int input = 0; input < 4; ++input) {
    if (input > 1 || !is_half(inputs[input].element()))
      state_->expect_element(inputs[input], DataType::float32, "each operand of a recurrent layer");
  }
  state_->expect_element(inputs[4], DataType::int64, "the lengths");

  const Expr steps = inputs[0].shape()[0];
  const Expr batch = inputs[0].shape()[1];
  const Expr directions = inputs[1].shape()[0];
  const Expr units = inputs[1].shape()[2];
  const Expr width = units * how.gates();
  inputs[0] = fit_shape(*this, inputs[0], {steps, batch, directions, width}, "the input");
  inputs[1] = fit_shape(*this, inputs[1], {directions, width, units}, "the weight tensor");
  inputs[2] = fit_shape(*this, inputs[2], {directions, width}, "the bias");
  inputs[3] = fit_shape(*this, inputs[3], {how.states(), batch, directions, units}, "the initial state");
  inputs[4] = fit_shape(*this, inputs[4], {batch}, "the list of lengths");
  return state_->add(how, std::move(inputs), {DataType::float32, {steps + how.states(), batch, directions, units}});
}

}  // namespace ingot
