#include <algorithm>

#include "graph/decompose.h"
#include "passes/edit.h"
#include "passes/layout/memory_order.h"
#include "passes/passes.h"

// A GEMM finds what each input pixel adds through each tap, and a kernel sums what lands on each output pixel
// (col2im). Nothing is multiplied by an inserted zero, so no work is wasted and no NaN spreads.

namespace ingot::passes {
namespace {

Dims inner_axes(const Dims& shape) {
  return {shape.begin() + 1, shape.end() - 1};
}

/// [N, input pixels, taps, output channels].
Value tap_products(Builder& builder, const Contraction& layer) {
  const Expr images = layer.x.shape()[0], groups = layer.conv()->groups;
  const Expr pixels = product(inner_axes(layer.x.shape())), taps = product(inner_axes(layer.weights.shape()));
  const Expr inputs = layer.weights.shape().back(), outputs = floor_div(layer.weights.shape()[0], groups);
  const Dims result = {images, pixels, taps, layer.weights.shape()[0]};
  const Value x = builder.reshape(layer.x, {images, pixels, groups, inputs});
  const Value weights = builder.reshape(layer.weights, {groups, outputs, taps, inputs});
  if (inputs == 1) {
    const Position at = identity_position(result);
    const Expr group = floor_div(at[3], max(outputs, 1));
    return builder.map(Function::mul, {builder.reindex(x, result, {{at[0], at[1], group, 0}}),
                                       builder.reindex(weights, result, {{group, at[3] - group * outputs, at[2], 0}})});
  }

  const Value filters = builder.reshape(builder.transpose(weights, {0, 2, 1, 3}), {groups, taps * outputs, inputs});
  // An image that lies channels first is multiplied where it is.
  if (memory_order(typical_strides(layer.x)).back() != layer.x.rank() - 1) {
    const Value planes = builder.matmul(
        {builder.broadcast(filters, {images, groups, taps * outputs, inputs}), builder.transpose(x, {0, 2, 3, 1})});
    return builder.reshape(
        builder.transpose(builder.reshape(planes, {images, groups, taps, outputs, pixels}), {0, 4, 2, 1, 3}), result);
  }
  const Value columns = builder.transpose(filters, {0, 2, 1});
  const Value rows =
      builder.matmul({builder.reshape(builder.transpose(x, {2, 0, 1, 3}), {groups, images * pixels, inputs}), columns});
  return builder.reshape(
      builder.transpose(builder.reshape(rows, {groups, images, pixels, taps, outputs}), {1, 2, 3, 0, 4}), result);
}

Value sum_over_taps(Builder& builder, const Contraction& layer, Value products, const Dims& result) {
  const op::Conv& conv = *layer.conv();
  const Dims space = inner_axes(layer.x.shape()), window = inner_axes(layer.weights.shape());
  // Without dilation, every stride'th tap lands on a pixel.
  const auto tap_step = [&](size_t axis) { return conv.dilations[axis] == 1 ? conv.strides[axis] : 1; };
  Dims shape = result;
  for (size_t axis = 0; axis < window.size(); ++axis) shape.push_back(ceil_div(window[axis], tap_step(axis)));

  const Position at = identity_position(shape);
  Position pixel, tap;
  std::vector<Expr> guards;
  Axes summed;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const size_t term = result.size() + axis;
    const Expr place = at[1 + axis] + conv.pads_begin[axis];
    tap.push_back(mod(place, tap_step(axis)) + at[term] * tap_step(axis));
    if (conv.dilations[axis] == 1) {
      pixel.push_back(floor_div(place, conv.strides[axis]) - at[term]);
    } else {
      const Expr start = place - at[term] * conv.dilations[axis];
      pixel.push_back(floor_div(start, conv.strides[axis]));
      guards.push_back(-mod(start, conv.strides[axis]));
    }
    guards.insert(guards.end(), {pixel[axis], space[axis] - 1 - pixel[axis], window[axis] - 1 - tap[axis]});
    if (shape[term] != 1) summed.push_back(static_cast<int>(term));
  }
  const Position source = {at[0], flatten(pixel, space), flatten(tap, window), at[result.size() - 1]};
  const Value terms = builder.reindex(products, shape, {source, guards, Scalar(0).as(products.element())});
  return builder.reshape(summed.empty() ? terms : builder.reduce(terms, Reduction::sum, summed), result);
}

Value expand(Builder& builder, Contraction layer, const Dims& result) {
  Value y = sum_over_taps(builder, layer, tap_products(builder, layer), result);
  const auto add = [&](Value term) { y = builder.map(Function::add, {y, builder.broadcast(term, result)}); };
  if (layer.bias) add(layer.bias);
  if (layer.epilogue().residual == Epilogue::Residual::before_activation) add(layer.residual);
  y = decompose(builder, layer.activation(), y);
  if (layer.epilogue().residual == Epilogue::Residual::after_activation) add(layer.residual);
  return y;
}

}  // namespace

Graph expand_transposed_convs(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const auto* conv = old.as<op::Conv>();
    if (conv == nullptr || !conv->transposed || conv->epilogue.quantized) return {};
    if (std::ranges::any_of(old.node().inputs, [](Value input) { return product(input.shape()) == 0; })) return {};
    return expand(rewriter.builder(), *Contraction::of(rewriter, old), old.shape());
  });
}

}  // namespace ingot::passes
