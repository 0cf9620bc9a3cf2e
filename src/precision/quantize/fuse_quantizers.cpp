#include <algorithm>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/passes.h"
#include "precision/quantize/quant_params.h"

// A value that all its readers quantise to one grid might as well be made in bytes. It is replaced by the Dequantize of
// those bytes, which the Quantize further on cancels.

namespace ingot::passes {
namespace {

/// For each value, the grid to which all that read it quantise it, if there is one.
std::vector<std::optional<Grid>> find_wanted_grids(const Graph& graph) {
  std::vector<std::optional<Grid>> quant_params(graph.value_count());
  ValueSet is_read(graph);
  const auto note_read = [&](Value value, const std::optional<Grid>& grid) {
    quant_params[value.id()] = !is_read.contains(value) || quant_params[value.id()] == grid ? grid : std::nullopt;
    is_read.insert(value);
  };
  for (const Output& output : graph.outputs()) note_read(output.value, std::nullopt);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    std::optional<Grid> wanted;
    size_t passed_on = 0;
    if (node->outputs.size() == 1) {
      const Value value = node->output();
      const bool quantizes = value.as<op::Quantize>() != nullptr;
      wanted = quantizes ? grid_of(value) : quant_params[value.id()];
      passed_on = quantizes || is_float_cast(value) ? 1 : moved_inputs(value).size();
    }
    for (size_t k = 0; k < node->inputs.size(); ++k) note_read(node->inputs[k], k < passed_on ? wanted : std::nullopt);
  }
  return quant_params;
}

class QuantizerFuser {
 public:
  QuantizerFuser(const Graph& graph, Device::Kind device)
      : device_(device), constants_(constant_values(graph)), wanted_(find_wanted_grids(graph)) {}

  Value rewrite(Rewriter& rewriter, Value old) const {
    Builder& builder = rewriter.builder();
    if (old.as<op::Quantize>()) {
      const std::optional<Grid> grid = grid_of(old);
      return grid ? quantize(builder, rewriter[old.input(0)], *grid) : Value();
    }
    if (std::optional<Contraction> product = Contraction::of(rewriter, old)) return fuse(builder, old, *product);
    const std::optional<Grid>& grid = wanted_[old.id()];
    return grid ? move_bytes(rewriter, old, *grid) : Value();
  }

 private:
  /// Whether a fast kernel can give the product 8-bit residuals and results.
  bool handles_bytes(Value old, const Contraction& product) const {
    if (device_ == Device::Kind::cpu) return static_cast<bool>(product.scales);
    if (!obstacle_to_8_bits(product, device_, constants_.contains(old.input(1))).empty()) return false;
    return (product.scales || is_half(product.x.element())) && old.shape().back().offset() % int8_channel_multiple == 0;
  }

  Value fuse(Builder& builder, Value old, Contraction& product) const {
    if (!handles_bytes(old, product)) return {};
    const std::optional<Grid>& result = wanted_[old.id()];
    const std::optional<Dequantized> stored = product.residual ? Dequantized::behind(product.residual) : std::nullopt;
    const std::optional<Grid> residual = stored ? stored->grid() : std::nullopt;
    if (!result && !residual) return {};

    if (!product.scales) {
      const Type vector = {DataType::float32, {old.shape().back()}};
      product.scales = builder.full(vector, 1);
      product.bias = product.bias ? builder.cast(product.bias, DataType::float32) : builder.full(vector, 0);
    }
    if (residual) product.residual = stored->moved(builder, 0);
    product.quant_params = quant_params_input(builder, residual, result);
    product.epilogue().result = result ? result->type : old.element();
    const Value value = product.build(builder);
    return result ? builder.cast(dequantize(builder, value, *result), old.element()) : value;
  }

  /// Where nothing comes as bytes, one kernel moves floats and quantises them, and no more than it needs.
  static Value move_bytes(Rewriter& rewriter, Value old, const Grid& grid) {
    const Values sources = moved_inputs(old);
    const auto comes_as_bytes = [&](Value source) {
      const std::optional<Dequantized> stored = Dequantized::behind(rewriter[source]);
      return stored && stored->movements.empty() && stored->grid() == grid;
    };
    if (std::ranges::none_of(sources, comes_as_bytes) || (old.as<op::Reduce>() && is_float(grid.type))) return {};
    Builder& builder = rewriter.builder();
    Values inputs = rewriter.inputs_of(old.node());
    for (size_t k = 0; k < sources.size(); ++k) inputs[k] = quantize(builder, inputs[k], grid);
    const Value bytes =
        old.as<op::Reindex>() ? reindex_bytes(builder, old, inputs[0], grid) : builder.copy(old.node(), inputs)[0];
    return builder.cast(dequantize(builder, bytes, grid), old.element());
  }

  Device::Kind device_;
  ValueSet constants_;
  std::vector<std::optional<Grid>> wanted_;
};

}  // namespace

Graph fuse_quantizers(const Graph& graph, const Options& options, PrecisionLog& /*log*/) {
  const QuantizerFuser fuser(graph, options.device);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return fuser.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
