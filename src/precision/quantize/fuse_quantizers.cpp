#include <algorithm>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/passes.h"
#include "precision/quantize/quant_params.h"

// If all readers quantise a value alike, its producer can write it in 8 bits. The value becomes a Dequantize of that
// result, which cancels against each reader's Quantize.

namespace ingot::passes {
namespace {

/// For each value, the scale and zero point with which all its readers quantise it, if they agree.
std::vector<std::optional<QuantParams>> find_wanted_params(const Graph& graph) {
  std::vector<std::optional<QuantParams>> quant_params(graph.value_count());
  ValueSet is_read(graph);
  const auto note_read = [&](Value value, const std::optional<QuantParams>& params) {
    quant_params[value.id()] = !is_read.contains(value) || quant_params[value.id()] == params ? params : std::nullopt;
    is_read.insert(value);
  };
  for (const Output& output : graph.outputs()) note_read(output.value, std::nullopt);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    std::optional<QuantParams> wanted;
    size_t passed_on = 0;
    if (node->outputs.size() == 1) {
      const Value value = node->output();
      const bool quantizes = value.as<op::Quantize>() != nullptr;
      wanted = quantizes ? quant_params_of(value) : quant_params[value.id()];
      passed_on = quantizes || is_float_cast(value) ? 1 : moved_inputs(value).size();
    }
    for (size_t k = 0; k < node->inputs.size(); ++k) note_read(node->inputs[k], k < passed_on ? wanted : std::nullopt);
  }
  return quant_params;
}

class QuantizerFuser {
 public:
  QuantizerFuser(const Graph& graph, Device::Kind device)
      : device_(device), constants_(constant_values(graph)), wanted_(find_wanted_params(graph)) {}

  Value rewrite(Rewriter& rewriter, Value old) const {
    Builder& builder = rewriter.builder();
    if (old.as<op::Quantize>()) {
      const std::optional<QuantParams> params = quant_params_of(old);
      return params ? quantize(builder, rewriter[old.input(0)], *params) : Value();
    }
    if (std::optional<Contraction> contraction = Contraction::of(rewriter, old))
      return fuse(builder, old, *contraction);
    const std::optional<QuantParams>& params = wanted_[old.id()];
    return params ? move_quantized(rewriter, old, *params) : Value();
  }

 private:
  /// Whether a fast kernel can give the layer 8-bit residuals and results.
  bool has_8bit_kernel(Value old, const Contraction& contraction) const {
    if (device_ == Device::Kind::cpu) return static_cast<bool>(contraction.scales);
    if (!obstacle_to_8_bits(contraction, device_, constants_.contains(old.input(1))).empty()) return false;
    return (contraction.scales || is_half(contraction.x.element())) &&
           old.shape().back().offset() % int8_channel_multiple == 0;
  }

  Value fuse(Builder& builder, Value old, Contraction& contraction) const {
    if (!has_8bit_kernel(old, contraction)) return {};
    const std::optional<QuantParams>& result = wanted_[old.id()];
    const std::optional<Dequantized> stored =
        contraction.residual ? Dequantized::behind(contraction.residual) : std::nullopt;
    const std::optional<QuantParams> residual = stored ? stored->params() : std::nullopt;
    if (!result && !residual) return {};

    if (!contraction.scales) {
      const Type vector = {DataType::float32, {old.shape().back()}};
      contraction.scales = builder.full(vector, 1);
      contraction.bias = contraction.bias ? builder.cast(contraction.bias, DataType::float32) : builder.full(vector, 0);
    }
    if (residual) contraction.residual = stored->moved(builder, 0);
    contraction.quant_params = quant_params_input(builder, residual, result);
    contraction.epilogue().result = result ? result->type : old.element();
    const Value value = contraction.build(builder);
    return result ? builder.cast(dequantize(builder, value, *result), old.element()) : value;
  }

  /// With no input in 8 bits, it is cheaper to move the floats and quantise only the result.
  static Value move_quantized(Rewriter& rewriter, Value old, const QuantParams& params) {
    const Values sources = moved_inputs(old);
    const auto comes_quantized = [&](Value source) {
      const std::optional<Dequantized> stored = Dequantized::behind(rewriter[source]);
      return stored && stored->movements.empty() && stored->params() == params;
    };
    if (std::ranges::none_of(sources, comes_quantized) || (old.as<op::Reduce>() && is_float(params.type))) return {};
    Builder& builder = rewriter.builder();
    Values inputs = rewriter.inputs_of(old.node());
    for (size_t k = 0; k < sources.size(); ++k) inputs[k] = quantize(builder, inputs[k], params);
    const Value quantized = old.as<op::Reindex>() ? reindex_quantized(builder, old, inputs[0], params)
                                                  : builder.copy(old.node(), inputs)[0];
    return builder.cast(dequantize(builder, quantized, params), old.element());
  }

  Device::Kind device_;
  ValueSet constants_;
  std::vector<std::optional<QuantParams>> wanted_;
};

}  // namespace

Graph fuse_quantizers(const Graph& graph, const Options& options, PrecisionLog& /*log*/) {
  const QuantizerFuser fuser(graph, options.device);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return fuser.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
