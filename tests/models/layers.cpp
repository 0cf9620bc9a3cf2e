#include "models/layers.h"

#include <cmath>

#include "base/error.h"
#include "support/tensors.h"

namespace ingot::test {

Graph Layers::finish(const Values& outputs) {
  for (size_t k = 0; k < outputs.size(); ++k) builder_.output(fmt::format("y{}", k), outputs[k]);
  return builder_.finish();
}

void Layers::start_layer() {
  builder_.set_origin(Origin({std::to_string(layer_count_++)}));
}

Value Layers::weights(const Shape& shape, double scale, double shift) {
  Tensor tensor = random_tensor(DataType::float32, shape, ++seed_);
  for (float& element : std::span(tensor.data<float>(), tensor.element_count())) element = element * scale + shift;
  return builder_.constant(tensor);
}

Value Layers::apply(Function function, Value x, Value y) {
  return builder_.map(function, {x, builder_.broadcast(y, x.shape())});
}

Value Layers::apply(Function function, Value x, double y) {
  return builder_.map(function, {x, builder_.full(x.type(), y)});
}

Value Layers::mean(Value x, const Axes& axes) {
  Expr count = 1;
  for (const int axis : axes) count = count * x.shape()[axis];
  return apply(Function::div, builder_.reduce(x, Reduction::sum, axes), builder_.iota({x.element(), {}}, count));
}

Value Layers::rearrange(Value x, const Dims& split, const Axes& order, const Dims& joined) {
  return builder_.reshape(builder_.transpose(builder_.reshape(x, split), order), joined);
}

Value Layers::roll(Value x, int axis, int64_t shift) {
  const Value tail = builder_.slice(x, axis, shift, x.shape()[axis] - shift);
  return builder_.concat({tail, builder_.slice(x, axis, 0, shift)}, axis);
}

Value Layers::embedding(Value ids, int64_t vocabulary, int64_t width) {
  const Dims shape = {ids.shape()[0], ids.shape()[1], width};
  const Position i = identity_position(shape);
  const Value subscripts = builder_.reindex(ids, shape, {{i[0], i[1]}});
  return builder_.gather(weights({vocabulary, width}), {subscripts}, {Expr::datum(0, vocabulary), i[2]});
}

Value Layers::conv(Value x, int64_t channels, int64_t window, int64_t stride, int64_t pad) {
  start_layer();
  const int64_t depth = x.shape()[1].offset();
  const Value filter = weights({channels, depth, window, window}, 1.5 / std::sqrt(depth * window * window));
  const Axes channels_last = {0, 2, 3, 1};
  const Value y = builder_.conv({builder_.transpose(x, channels_last), builder_.transpose(filter, channels_last)},
                                {{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}});
  return add(builder_.transpose(y, {0, 3, 1, 2}), weights({channels, 1, 1}, 0.1));
}

Value Layers::conv_norm(Value x, int64_t channels, int64_t window, int64_t stride) {
  const Value y = conv(x, channels, window, stride, window / 2);
  const Value scaled = apply(Function::mul, y, weights({channels, 1, 1}, 0.2, 1));
  return add(scaled, weights({channels, 1, 1}, 0.1));
}

Value Layers::max_pool(Value x) {
  const Dims& from = x.shape();
  const Dims to = {from[0], from[1], ceil_div(from[2], 2), ceil_div(from[3], 2)};
  const Dims windows = {to[0], to[1], to[2], to[3], 3, 3};
  const Position i = identity_position(windows);
  const Expr row = i[2] * 2 + i[4] - 1;
  const Expr column = i[3] * 2 + i[5] - 1;
  const op::Reindex how = {
      {i[0], i[1], row, column}, {row, from[2] - 1 - row, column, from[3] - 1 - column}, lowest_of(x.element())};
  return builder_.reshape(builder_.reduce(builder_.reindex(x, windows, how), Reduction::max, {4, 5}), to);
}

Value Layers::upsample(Value x) {
  const Dims shape = {x.shape()[0], x.shape()[1], x.shape()[2] * 2, x.shape()[3] * 2};
  const Position i = identity_position(shape);
  return builder_.reindex(x, shape, {{i[0], i[1], floor_div(i[2], 2), floor_div(i[3], 2)}});
}

Value Layers::linear(Value x, int64_t width) {
  start_layer();
  const int64_t depth = x.shape().back().offset();
  const Value y = builder_.matmul({x, weights({depth, width}, 1.5 / std::sqrt(depth))});
  return add(y, weights({width}, 0.1));
}

Value Layers::layer_norm(Value x) {
  const int64_t width = x.shape().back().offset();
  const Value normal = builder_.normalize(x, {{x.rank() - 1}, 1e-5F});
  const Value scaled = apply(Function::mul, normal, weights({width}, 0.2, 1));
  return add(scaled, weights({width}, 0.1));
}

Value Layers::feed_forward(Value x) {
  const int64_t width = x.shape().back().offset();
  return linear(builder_.map(Function::gelu, {linear(x, 2 * width)}), width);
}

Value Layers::attend(Value q, Value k, Value v, int64_t heads, const Values& biases) {
  const Dims& shape = q.shape();
  const int64_t depth = shape[2].offset() / heads;
  const auto by_head = [&](Value x, const Axes& order) {
    return builder_.transpose(builder_.reshape(x, {shape[0], shape[1], heads, depth}), order);
  };
  const Value queries = apply(Function::mul, by_head(q, {0, 2, 1, 3}), 1 / std::sqrt(depth));
  Value scores = builder_.matmul({queries, by_head(k, {0, 2, 3, 1})});
  for (const Value bias : biases) {
    // A bias for each window of an image is repeated for each image.
    const Dims all = scores.shape();
    const Dims grouped = {floor_div(all[0], bias.shape()[0]), bias.shape()[0], all[1], all[2], all[3]};
    const bool repeats = bias.shape()[0] != 1 && bias.shape()[0] != all[0];
    scores = repeats ? builder_.reshape(add(builder_.reshape(scores, grouped), bias), all) : add(scores, bias);
  }
  const Value shares = builder_.softmax(scores, 3);
  const Value mixed = builder_.matmul({shares, by_head(v, {0, 2, 1, 3})});
  return builder_.reshape(builder_.transpose(mixed, {0, 2, 1, 3}), shape);
}

Value Layers::self_attention(Value x, int64_t heads, const Values& biases) {
  const int64_t width = x.shape().back().offset();
  const Value all = linear(x, 3 * width);
  Values parts;
  for (int k = 0; k < 3; ++k) parts.push_back(builder_.slice(all, 2, k * width, width));
  return linear(attend(parts[0], parts[1], parts[2], heads, biases), width);
}

}  // namespace ingot::test
