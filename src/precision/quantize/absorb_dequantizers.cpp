#include <algorithm>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/passes.h"
#include "precision/quantize/quant_params.h"

// The sum of (x - zero) * x_scale * w * w_scale is x_scale * w_scale * (the sum of x * w, less zero * the sum of w).

namespace ingot::passes {
namespace {

/// Whether every element of a constant, or of a movement of one, is `number`.
bool is_everywhere(Value value, double number) {
  const auto* constant = ElementRef::of(value).at_source().value.as<op::Constant>();
  if (constant == nullptr) return false;
  for (int64_t position = 0; position < constant->value.element_count(); ++position) {
    if (element_at(constant->value, position).real() != number) return false;
  }
  return true;
}

/// The vector that `value` repeats along all axes but one.
Value vector_along(Builder& builder, Value value, int axis) {
  const ElementRef element = ElementRef::of(value).at_source();
  for (int other = 0; other < value.rank(); ++other) {
    if (other != axis && element.varies_along(other)) return {};
  }
  Position line(value.rank());
  line[axis] = Expr::index(0, value.shape()[axis]);
  return builder.reindex(element.value, {value.shape()[axis]}, {at_position(element.position, line)});
}

/// A Conv pads with the element 0, which stands for 0 only where the zero point is 0.
void pad_explicitly(Builder& builder, Contraction& contraction, float zero) {
  auto& conv = std::get<op::Conv>(contraction.how);
  Dims shape = contraction.x.shape();
  for (size_t k = 0; k < conv.strides.size(); ++k) shape[k + 1] = shape[k + 1] + conv.pads_begin[k] + conv.pads_end[k];
  if (shape == contraction.x.shape()) return;
  op::Reindex pad = {identity_position(shape), {}, Scalar(zero).as(contraction.x.element())};
  for (size_t k = 0; k < conv.strides.size(); ++k) {
    Expr& pixel = pad.source[k + 1];
    pixel = pixel - conv.pads_begin[k];
    pad.guards.insert(pad.guards.end(), {pixel, contraction.x.shape()[k + 1] - 1 - pixel});
    conv.pads_begin[k] = conv.pads_end[k] = 0;
  }
  contraction.x = builder.reindex(contraction.x, shape, pad);
}

Value channel_sums(Builder& builder, const Contraction& contraction) {
  Axes others;
  for (int axis = 0; axis < contraction.weights.rank(); ++axis) {
    if (axis != contraction.channel_axis()) others.push_back(axis);
  }
  const Value sums = builder.reduce(builder.cast(contraction.weights, DataType::float32), Reduction::sum, others);
  return builder.reshape(sums, contraction.scales.shape());
}

/// Rewires the layer to the 8-bit tensors that its operands are dequantised from. Returns why not, if it cannot.
std::string_view absorb(Builder& builder, Contraction& contraction, bool has_fp8) {
  const std::optional<Dequantized> x = Dequantized::behind(contraction.x);
  const std::optional<Dequantized> weights = Dequantized::behind(contraction.weights);
  if (!x) return "the model does not quantise its input";
  if (!weights) return "the model does not quantise its weights";
  const std::optional<QuantParams> params = x->params();
  if (!params) return "its input is not in 8 bits with one constant scale";
  if (is_float(params->type) && !has_fp8) return "FP8 needs a GPU of sm_89 or later";

  const DataType stored = weights->source.input(0).element();
  if (!is_8bit(stored) || is_float(stored) != is_float(params->type)) return "its operands' types do not go together";
  const bool is_biased = stored == DataType::uint8;
  if (!is_everywhere(weights->source.input(2), is_biased ? 128 : 0)) return "its weights are not symmetric";
  if (!std::ranges::all_of(weights->movements, as_unguarded)) return "its weights are padded";
  const Value scales = vector_along(builder, weights->moved(builder, 1), contraction.channel_axis());
  if (!scales) return "its weights have more than one scale an output channel";

  contraction.x = x->moved(builder, 0);
  contraction.weights = weights->moved(builder, 0);
  if (is_biased) {
    const Value flipped = builder.map(Function::bit_xor, {contraction.weights, builder.full({stored, {}}, 128)});
    contraction.weights = builder.bitcast(flipped, DataType::int8);
  }
  contraction.scales = scale_by(builder, scales, params->scale);
  contraction.bias = builder.full(contraction.scales.type(), 0);
  contraction.quant_params = quant_params_input(builder);
  if (params->zero != 0) {
    if (contraction.conv()) pad_explicitly(builder, contraction, params->zero);
    const Value sums = builder.map(Function::mul, {channel_sums(builder, contraction), contraction.scales});
    contraction.bias = scale_by(builder, sums, -params->zero);
  }
  return {};
}

}  // namespace

Graph absorb_dequantizers(const Graph& graph, const Options& options, PrecisionLog& log) {
  const ValueSet constants = constant_values(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    std::optional<Contraction> contraction = Contraction::of(rewriter, old);
    if (!contraction || contraction->bias || !contraction->is_linear() || !is_kernel_float(old.element())) return {};
    // Packed weights, such as 4-bit ones, stay packed: INT8 would double their size.
    const std::optional<Dequantized> stored = Dequantized::behind(old.input(1));
    const Value quantized = stored ? before_movement(stored->source.input(0)) : Value();
    std::string_view obstacle = obstacle_to_8_bits(*contraction, options.device, constants.contains(old.input(1)));
    if (obstacle.empty() && quantized && quantized.as<op::Map>()) obstacle = "its weights have fewer than 8 bits";
    if (obstacle.empty()) obstacle = absorb(rewriter.builder(), *contraction, options.layers.has_fp8);
    if (!obstacle.empty()) {
      log.unquantized[label_of(old.node().origin)] = obstacle;
      return {};
    }
    contraction->epilogue().result = old.element();
    return contraction->build(rewriter.builder());
  });
}

}  // namespace ingot::passes
