#include <algorithm>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/layout/memory_order.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

bool tiles_its_input(const op::Conv& conv, const Dims& weights) {
  if (conv.transposed || conv.groups != 1) return false;
  for (size_t k = 0; k < conv.strides.size(); ++k) {
    if (weights[k + 1] != conv.strides[k] || conv.dilations[k] != 1) return false;
    if (conv.pads_begin[k] != 0 || conv.pads_end[k] != 0) return false;
  }
  return std::ranges::any_of(conv.strides, [](int64_t stride) { return stride > 1; });
}

Value as_matmul(Builder& builder, Contraction conv, const Dims& result) {
  const int rows = conv.x.rank() - 1;  // The batch and the spatial axes.
  const Shape& strides = conv.conv()->strides;
  Dims shape(result.begin(), result.end() - 1);
  shape.insert(shape.end(), conv.weights.shape().begin() + 1, conv.weights.shape().end());
  const Position here = identity_position(shape);
  Position source = {here[0]};
  for (int k = 1; k < rows; ++k) source.push_back(here[k] * strides[k - 1] + here[rows + k - 1]);
  source.push_back(here.back());
  const Value patches = builder.reindex(conv.x, shape, {source});

  // The order within a patch is free, so it follows memory: channels first for an NCHW image.
  std::vector<double> distances = typical_strides(patches);
  std::fill_n(distances.begin(), rows, 0);
  const Axes order = memory_order(distances);
  Axes weight_order = {0};
  for (int k = rows; k < order.size(); ++k) weight_order.push_back(order[k] - rows + 1);

  Dims matrix = result;
  matrix.back() = product(std::span(shape).subspan(rows));
  const Value weights = builder.reshape(builder.transpose(conv.weights, weight_order), {result.back(), matrix.back()});
  conv.x = builder.reshape(builder.transpose(patches, order), matrix);
  conv.weights = builder.transpose(weights, {1, 0});
  conv.how = op::MatMul{conv.epilogue()};
  return conv.build(builder);
}

}  // namespace

Graph multiply_patches(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const auto* conv = old.as<op::Conv>();
    if (conv == nullptr || !tiles_its_input(*conv, old.input(1).shape())) return {};
    // Directly after another heavy node, there is no kernel that the gathering of patches could fuse into.
    if (is_heavy(before_movement(old.input(0)).node())) return {};
    return as_matmul(rewriter.builder(), *Contraction::of(rewriter, old), old.shape());
  });
}

}  // namespace ingot::passes
