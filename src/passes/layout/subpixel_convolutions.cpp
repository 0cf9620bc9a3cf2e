// A transposed Conv of stride s gives each of its s phases from a few taps. As the filters of one ordinary Conv, the
// phases waste no work on the zeros between pixels, and any kernel can run them. A depth-to-space follows.

#include <algorithm>

#include "base/shape.h"
#include "graph/decompose.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Each phase has filters of its own, so the weights grow with the strides: by 16/9 for a 3x3 Conv after doubling.
constexpr double most_weight_growth = 8;

bool has_constant_geometry(const Contraction& layer) {
  const op::Conv& conv = *layer.conv();
  return !layer.scales && conv.groups == 1 && static_shape(layer.weights.shape()) && static_shape(conv.pads_begin) &&
         static_shape(conv.pads_end) && std::ranges::all_of(conv.dilations, [](int64_t each) { return each == 1; });
}

/// The whole factors by which `x` repeats the pixels of its input, if it does nothing else.
std::optional<Shape> nearest_factors(Value x) {
  const op::Reindex* reindex = as_unguarded(x);
  if (reindex == nullptr || x.input(0).rank() != x.rank()) return std::nullopt;
  const Position here = identity_position(x.shape());
  Shape factors;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t factor = exact_quotient(x.shape()[axis], x.input(0).shape()[axis]).value_or(0).constant().value_or(0);
    if (factor < 1 || reindex->source[axis] != floor_div(here[axis], factor)) return std::nullopt;
    factors.push_back(factor);
  }
  if (factors.front() != 1 || factors.back() != 1) return std::nullopt;
  return Shape(factors.begin() + 1, factors.end() - 1);
}

/// Whether the phases take less work than the layer does, without many times its weights.
bool gains_from_phases(const Contraction& layer) {
  const op::Conv& conv = *layer.conv();
  const std::optional<Shape> strides = conv.transposed ? conv.strides : nearest_factors(layer.x);
  if (!strides || (!conv.transposed && (element_count(conv.strides) != 1 || !layer.has_stored_floats()))) return false;
  double taps_before = 1;
  double taps_of_a_phase = 1;
  double phases = 1;
  for (size_t k = 0; k < strides->size(); ++k) {
    const int64_t window = layer.weights.shape()[k + 1].offset(), stride = (*strides)[k];
    taps_before *= static_cast<double>(window);
    taps_of_a_phase *= static_cast<double>(ceil_div(conv.transposed ? window : window + stride - 1, stride));
    phases *= static_cast<double>(stride);
  }
  return (conv.transposed || taps_of_a_phase < taps_before) &&
         phases * taps_of_a_phase <= most_weight_growth * taps_before;
}

/// Makes a Conv of an upsampled image a transposed Conv of the image itself, whose taps are sums of the old ones.
void absorb_upsampling(Builder& builder, Contraction& layer) {
  auto& conv = std::get<op::Conv>(layer.how);
  const Shape factors = *nearest_factors(layer.x);
  for (size_t k = 0; k < factors.size(); ++k) {
    const int64_t last = layer.weights.shape()[k + 1].offset() - 1;
    Dims shape = layer.weights.shape();
    shape[k + 1] = last + factors[k];
    Value sum;
    for (int64_t copy = 0; copy < factors[k]; ++copy) {
      Position source = identity_position(shape);
      const Expr tap = source[k + 1] = last + copy - source[k + 1];
      const Value term = builder.reindex(layer.weights, shape, {source, {tap, last - tap}, 0.0});
      sum = sum ? builder.map(Function::add, {sum, term}) : term;
    }
    layer.weights = sum;
    conv.pads_begin[k] = last - conv.pads_begin[k];
    conv.pads_end[k] = last - conv.pads_end[k];
  }
  layer.x = layer.x.input(0);
  conv.strides = factors;
  conv.transposed = true;
}

/// [phases..., O, taps..., C], with the phases and O merged.
Value filters_by_phase(Builder& builder, Value weights, const Shape& strides) {
  const int axes = static_cast<int>(strides.size());
  Dims shape = to_dims(strides);
  std::ranges::copy(weights.shape(), std::back_inserter(shape));
  for (int k = 0; k < axes; ++k) shape[axes + 1 + k] = ceil_div(weights.shape()[k + 1], strides[k]);
  const Position here = identity_position(shape);
  op::Reindex how = {{here.begin() + axes, here.end()}, {}, Scalar(0).as(weights.element())};
  for (int k = 0; k < axes; ++k) {
    how.source[k + 1] = here[k] + (shape[axes + 1 + k] - 1 - how.source[k + 1]) * strides[k];
    how.guards.push_back(weights.shape()[k + 1] - 1 - how.source[k + 1]);
  }
  Dims merged(shape.begin() + axes, shape.end());
  merged[0] = merged[0] * element_count(strides);
  return builder.reshape(builder.reindex(weights, shape, how), merged);
}

Value convolve_phases(Builder& builder, Contraction layer, const Dims& result) {
  auto& conv = std::get<op::Conv>(layer.how);
  const Shape strides = conv.strides;
  layer.weights = filters_by_phase(builder, layer.weights, strides);
  if (layer.bias) {
    const Value repeated = builder.broadcast(layer.bias, {element_count(strides), result.back()});
    layer.bias = builder.reshape(repeated, {layer.weights.shape()[0]});
  }

  Position source = identity_position(result);
  Expr phase = 0;
  for (size_t k = 0; k < strides.size(); ++k) {
    // Output o is phase (o + pad) % stride of window (o + pad) / stride. Windows that give only padding are left out.
    const Expr reach = layer.weights.shape()[k + 1] - 1;
    const Expr pad = conv.pads_begin[k];
    const Expr skipped = min(floor_div(pad, strides[k]), reach);
    const Expr last = floor_div(result[k + 1] - 1 + pad, strides[k]);
    conv.pads_begin[k] = reach - skipped;
    conv.pads_end[k] = max(last - (layer.x.shape()[k + 1] - 1), 0);
    phase = phase * strides[k] + mod(source[k + 1] + pad, strides[k]);
    source[k + 1] = floor_div(source[k + 1] + pad, strides[k]) - skipped;
  }
  source.back() = phase * result.back() + source.back();
  std::ranges::fill(conv.strides, 1);
  conv.transposed = false;

  // The residual has the shape of the final result, so it is added there.
  const Epilogue epilogue = conv.epilogue;
  const Value residual = std::exchange(layer.residual, {});
  conv.epilogue.residual = Epilogue::Residual::none;
  const bool activates_later = epilogue.residual == Epilogue::Residual::before_activation;
  if (activates_later) conv.epilogue.activation = {};
  Value y = builder.reindex(layer.build(builder), result, {source});
  if (residual) y = builder.map(Function::add, {y, residual});
  return activates_later ? decompose(builder, epilogue.activation, y) : y;
}

}  // namespace

Graph subpixel_convolutions(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const std::optional<Contraction> before = Contraction::of(old);
    if (!before || !before->conv() || !is_kernel_float(old.element()) || !has_constant_geometry(*before)) return {};
    const auto may_be_empty = [](const Expr& size) { return size.range().min < 1; };
    if (std::any_of(before->x.shape().begin() + 1, before->x.shape().end(), may_be_empty)) return {};
    Contraction layer = *Contraction::of(rewriter, old);
    if (!gains_from_phases(layer)) return {};
    if (!layer.conv()->transposed) absorb_upsampling(rewriter.builder(), layer);
    return convolve_phases(rewriter.builder(), layer, old.shape());
  });
}

}  // namespace ingot::passes
