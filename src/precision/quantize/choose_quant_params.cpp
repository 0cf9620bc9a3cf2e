#include "precision/quantize/choose_quant_params.h"

#include <algorithm>
#include <cmath>

#include "base/disjoint_sets.h"
#include "base/half.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

float range_at(const std::map<std::string, float>& ranges, const std::string& label) {
  const auto found = ranges.find(label);
  return found == ranges.end() ? 0 : found->second;
}

bool gives_a_scale(float range) {
  return std::isnormal(range / Float8::largest);
}

/// The magnitude of an activation's minimum, rounded up, for those whose minimum is just below 0.
std::optional<float> lowest_magnitude_of(Value value) {
  const Value source = as_unguarded(value) ? value.input(0) : value;
  const Epilogue* epilogue = epilogue_in(source.node().op);
  if (epilogue == nullptr || epilogue->residual == Epilogue::Residual::after_activation) return std::nullopt;
  switch (epilogue->activation.kind) {
    case Activation::Kind::gelu:
    case Activation::Kind::gelu_tanh: return 0.171F;
    case Activation::Kind::silu: return 0.279F;
    case Activation::Kind::hard_swish: return 0.375F;
    default: return std::nullopt;
  }
}

/// Kernels pad with the integer 0, so a padded input needs a zero point of 0.
bool pads_its_input(Value layer) {
  const auto* conv = layer.as<op::Conv>();
  const auto is_pad = [](const Expr& size) { return size != 0; };
  return conv != nullptr &&
         (std::ranges::any_of(conv->pads_begin, is_pad) || std::ranges::any_of(conv->pads_end, is_pad));
}

class QuantParamChooser {
 public:
  QuantParamChooser(const Graph& graph, const Options& options, PrecisionLog& log)
      : graph_(graph),
        log_(log),
        options_(options),
        known_(options.layers),
        uses_(graph.uses()),
        constants_(constant_values(graph)),
        non_negative_(non_negative_values(graph)),
        ranges_(graph.value_count()),
        channels_(graph.value_count()),
        padded_(graph),
        sharers_(graph.value_count()) {}

  std::map<int, LayerQuantParams> run() {
    const Values layers = find_layers();
    for (const Value layer : layers) {
      widen(layer.input(0), input_range(layer));
      note_channels(layer.input(0), known_.input_channels, layer.node().origin.nodes().front());
      if (pads_its_input(layer)) padded_.insert(layer.input(0));
    }
    for (const Value layer : layers) consider_residual(*Contraction::of(layer));
    share_scales();

    std::map<int, LayerQuantParams> quant_params;
    for (const Value layer : layers) {
      LayerQuantParams& chosen = quant_params[layer.id()] = {params_for(layer.input(0))};
      const Contraction contraction = *Contraction::of(layer);
      chosen.input_channels = channels_[contraction.x.id()];
      if (has_8bit_residual(contraction) && ranges_[contraction.residual.id()] > 0) {
        chosen.residual = params_for(contraction.residual);
        chosen.residual_channels = channels_[contraction.residual.id()];
      }
    }
    return quant_params;
  }

 private:
  /// A layer's origin lists its own ONNX node first, then the fused ones in order.
  float input_range(Value layer) const {
    const std::span<const std::string> labels = layer.node().origin.nodes();
    return labels.empty() ? 0 : range_at(known_.input_ranges, labels.front());
  }

  std::string obstacle(Value layer, const Contraction& contraction) const {
    if (options_.precision == Precision::fp8 && !known_.has_fp8) return "FP8 needs a GPU of sm_89 or later";
    if (!is_kernel_float(layer.element())) return "it does not compute in float32 or 16 bits";
    const bool is_stored =
        before_movement(contraction.weights).as<op::Constant>() && constants_.contains(contraction.weights);
    const std::string_view shape = obstacle_to_8_bits(contraction, options_.device, is_stored);
    if (!shape.empty()) return std::string(shape);
    const int64_t groups = contraction.conv() ? contraction.conv()->groups : 1;
    // A depthwise convolution is memory-bound, and its channels' ranges differ most. It may still write INT8.
    if (groups != 1 && options_.device == Device::Kind::cuda) return "a depthwise convolution gains little from 8 bits";
    const int64_t channels = groups * contraction.weights.shape()[contraction.k_axis()].offset();
    if (channels < int8_channel_multiple) return fmt::format("it has only {} input channels", channels);
    if (options_.device == Device::Kind::cuda && channels % int8_channel_multiple != 0) {
      return fmt::format("its {} input channels are no multiple of {}", channels, int8_channel_multiple);
    }
    for (const std::string& label : layer.node().origin.nodes()) {
      if (const auto kept = known_.float_layers.find(label); kept != known_.float_layers.end()) return kept->second;
    }
    return gives_a_scale(input_range(layer)) ? "" : "calibration gives no range for its input";
  }

  Values find_layers() const {
    Values layers;
    for (const Node& node : graph_.nodes()) {
      const std::optional<Contraction> contraction =
          node.outputs.size() == 1 ? Contraction::of(node.output()) : std::nullopt;
      if (!contraction || contraction->scales) continue;
      const std::string why = obstacle(node.output(), *contraction);
      if (why.empty()) layers.push_back(node.output());
      if (!why.empty()) log_.unquantized[label_of(node.origin)] = why;
    }
    return layers;
  }

  void widen(Value value, float range) { ranges_[value.id()] = std::max(ranges_[value.id()], range); }

  /// FP8 needs no equalisation: its relative error is the same for small and large channels.
  void note_channels(Value value, const std::map<std::string, ChannelStatistics>& by_label, const std::string& label) {
    const auto found = by_label.find(label);
    if (found != by_label.end() && options_.precision == Precision::int8) channels_[value.id()] = &found->second;
  }

  /// A transformer's residual stream has outliers that 8 bits do not hold, and little to gain from them.
  bool has_8bit_residual(const Contraction& contraction) const {
    return contraction.residual && contraction.conv() && options_.precision == Precision::int8;
  }

  /// A residual that a layer reads anyway has its range. One that is written for this sum alone is given its own.
  void consider_residual(const Contraction& contraction) {
    if (!has_8bit_residual(contraction)) return;
    const Value residual = contraction.residual;
    const std::span<const std::string> labels = residual.node().origin.nodes();
    if (!residual.as<op::Conv>() || !uses_.sole_reader(residual) || labels.empty()) return;
    const float range = range_at(known_.result_ranges, labels.back());
    if (!gives_a_scale(range)) return;
    widen(residual, range);
    note_channels(residual, known_.result_channels, labels.back());
  }

  /// How far below 0 the quantised range must reach. Infinite: it is symmetric.
  float negative_reach_of(Value value) const {
    if (non_negative_.contains(value)) return 0;
    return padded_.contains(value) ? HUGE_VALF : lowest_magnitude_of(value).value_or(HUGE_VALF);
  }

  /// Values linked by data movement share a scale and zero point, so that the movement can run in 8 bits.
  void share_scales() {
    ValueSet quantized(graph_);
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (node->outputs.size() != 1) continue;
      const Value value = node->output();
      if (ranges_[value.id()] == 0 && !quantized.contains(value)) continue;
      for (const Value source : moved_inputs(value)) {
        quantized.insert(source);
        sharers_.join(source.id(), value.id());
      }
    }
    for (const Node& node : graph_.nodes()) {
      for (int slot = 0; slot < node.outputs.size(); ++slot) {
        const Value value = node.output(slot);
        if (ranges_[value.id()] == 0) continue;
        Shared& shared = shared_[sharers_.root_of(value.id())];
        shared = {std::max(shared.range, ranges_[value.id()]), std::max(shared.below_zero, negative_reach_of(value))};
      }
    }
  }

  QuantParams params_for(Value value) {
    const Shared& shared = shared_.at(sharers_.root_of(value.id()));
    if (options_.precision == Precision::fp8) {
      // A power of two costs a float no precision. Kernels then need no division, and more of them are equal.
      return {DataType::float8e4m3fn, std::exp2(std::ceil(std::log2(shared.range / Float8::largest)))};
    }
    if (shared.below_zero >= shared.range) return {DataType::int8, shared.range / INT8_MAX};
    const float zero = std::ceil(UINT8_MAX * shared.below_zero / (shared.below_zero + shared.range));
    return {DataType::uint8, shared.range / (UINT8_MAX - zero), zero};
  }

  struct Shared {
    float range = 0;
    float below_zero = 0;
  };

  const Graph& graph_;
  PrecisionLog& log_;
  const Options& options_;
  const LayerSettings& known_;
  const Uses& uses_;
  ValueSet constants_;
  ValueSet non_negative_;
  std::vector<float> ranges_;  // Of the values that are read in 8 bits; 0 for the others.
  std::vector<const ChannelStatistics*> channels_;
  ValueSet padded_;
  DisjointSets sharers_;  // Sets of values that share a scale and zero point.
  std::map<int, Shared> shared_;
};

}  // namespace

std::map<int, LayerQuantParams> choose_quant_params(const Graph& graph, const Options& options, PrecisionLog& log) {
  return QuantParamChooser(graph, options, log).run();
}

}  // namespace ingot::passes
