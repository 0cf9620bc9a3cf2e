#include "precision/quantize/equalize.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/disjoint_sets.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// The resolution that an activation gains is lost by the weights that read it, so the factor is capped.
constexpr float largest_factor = 8;

/// Lowers `factors` until no channel of a tensor with these statistics would be clipped.
void fit_factors(Factors& factors, const ChannelStatistics* channels, const QuantParams& params) {
  const bool is_known = channels != nullptr && channels->bounds.size() == factors.size();
  const float top = params.scale * static_cast<float>(highest_of(params.type).real());
  for (size_t channel = 0; channel < factors.size(); ++channel) {
    factors[channel] = is_known ? std::clamp(top / channels->bounds[channel], 1.0F, factors[channel]) : 1;
  }
}

Factors unless_all_one(Factors factors) {
  return std::ranges::all_of(factors, [](float factor) { return factor == 1; }) ? Factors{} : std::move(factors);
}

/// Where the channels lie in `value`, if they lie along `axis` in its input. Nothing if they are mixed or cut.
std::optional<int> channel_axis_after(Value value, int axis) {
  if (const auto* reindex = value.as<op::Reindex>()) {
    const Position here = identity_position(value.shape());
    const auto found = std::ranges::find(here, reindex->source[axis]);
    const auto moved = static_cast<int>(found - here.begin());
    if (found == here.end() || value.shape()[moved] != value.input(0).shape()[axis]) return std::nullopt;
    return moved;
  }
  const auto* reduce = value.as<op::Reduce>();
  const auto* concat = value.as<op::Concat>();
  const bool is_mixed = (reduce && std::ranges::count(reduce->axes, axis) > 0) || (concat && concat->axis == axis);
  return is_mixed ? std::nullopt : std::optional(axis);
}

/// Finds groups of values that must share their factors: layers' results, and what channel-wise nodes make of them.
class ChannelEqualizer {
 public:
  ChannelEqualizer(const Graph& graph, const std::map<int, LayerQuantParams>& layers)
      : graph_(graph),
        layers_(layers),
        constants_(constant_values(graph)),
        moved_from_layers_(graph),
        channel_axes_(graph.value_count()),
        groups_(graph.value_count() + 1),
        unchanged_(graph.value_count()) {}

  std::map<int, Equalization> run() {
    for (const Node& node : graph_.nodes()) {
      const bool is_layer = epilogue_in(node.op) != nullptr;
      if (is_layer) start_group(node.output());
      if (!is_layer && (node.outputs.size() != 1 || !extend_group(node.output()))) keep_all(node.inputs);
    }
    for (const Output& output : graph_.outputs()) keep(output.value);

    for (const Value value : layer_results_) {
      const auto layer = layers_.find(value.id());
      if (layer == layers_.end()) continue;
      const LayerQuantParams& quant_params = layer->second;
      fit_group(value.input(0), quant_params.input_channels, quant_params.input);
      if (quant_params.residual)
        fit_group(Contraction::of(value)->residual, quant_params.residual_channels, *quant_params.residual);
    }
    std::map<int, Equalization> chosen;
    for (const Value value : layer_results_) {
      Equalization factors = equalization_of(value);
      if (!factors.input.empty() || !factors.result.empty()) chosen[value.id()] = std::move(factors);
    }
    return chosen;
  }

 private:
  void keep(Value value) { groups_.join(value.id(), unchanged_); }

  void keep_all(const Values& values) {
    for (const Value value : values) keep(value);
  }

  bool has_channels_last(Value value) const { return channel_axes_[value.id()] == value.rank() - 1; }

  bool can_equalize(const Contraction& contraction) const {
    return contraction.has_stored_floats() && (contraction.conv() || contraction.weights.rank() == 2) &&
           constants_.contains(contraction.weights) && (!contraction.bias || constants_.contains(contraction.bias));
  }

  void start_group(Value value) {
    const Contraction contraction = *Contraction::of(value);
    layer_results_.push_back(value);
    moved_from_layers_.insert(value);
    channel_axes_[value.id()] = value.rank() - 1;
    if (!can_equalize(contraction)) keep_all(value.node().inputs);
    if (!can_equalize(contraction) || !is_homogeneous(contraction.activation())) keep(value);
    if (!has_channels_last(contraction.x)) keep(contraction.x);
    if (contraction.residual) groups_.join(contraction.residual.id(), value.id());
    if (contraction.residual && !has_channels_last(contraction.residual)) keep(value);
    // A layer with constant inputs is folded later, and may become another's bias.
    if (constants_.contains(value)) keep(value);
  }

  bool extend_group(Value value) {
    const auto is_moved = [&](Value input) { return moved_from_layers_.contains(input); };
    if (std::ranges::any_of(moved_inputs(value), is_moved)) moved_from_layers_.insert(value);

    const Values inputs = homogeneous_inputs(value);
    const std::optional<int> axis = inputs.empty() ? std::nullopt : channel_axes_[inputs[0].id()];
    const auto differs = [&](Value input) { return channel_axes_[input.id()] != axis; };
    if (!axis || std::ranges::any_of(inputs, differs)) return false;
    channel_axes_[value.id()] = channel_axis_after(value, *axis);
    if (!channel_axes_[value.id()]) return false;
    for (const Value input : inputs) groups_.join(input.id(), value.id());
    return true;
  }

  bool may_change(Value value) {
    return channel_axes_[value.id()] && groups_.root_of(value.id()) != groups_.root_of(unchanged_);
  }

  void fit_group(Value value, const ChannelStatistics* channels, const QuantParams& params) {
    if (!may_change(value)) return;
    const auto group = factors_.try_emplace(groups_.root_of(value.id()), value.shape().back().offset(), largest_factor);
    fit_factors(group.first->second, channels, params);
  }

  Factors factors_of_group(Value value) {
    const auto found = factors_.find(groups_.root_of(value.id()));
    return found == factors_.end() ? Factors{} : unless_all_one(found->second);
  }

  Equalization equalization_of(Value value) {
    const Value x = value.input(0);
    Equalization factors = {factors_of_group(x), factors_of_group(value)};
    const auto layer = layers_.find(value.id());
    // Scaling another layer's 8-bit result separately would mean dequantising it.
    if (may_change(x) || moved_from_layers_.contains(x)) return factors;
    if (layer == layers_.end() || !can_equalize(*Contraction::of(value))) return factors;
    Factors own(x.shape().back().offset(), largest_factor);
    fit_factors(own, layer->second.input_channels, layer->second.input);
    factors.input = unless_all_one(std::move(own));
    factors.must_scale_input = !factors.input.empty();
    return factors;
  }

  const Graph& graph_;
  const std::map<int, LayerQuantParams>& layers_;
  ValueSet constants_;
  ValueSet moved_from_layers_;
  Values layer_results_;
  std::vector<std::optional<int>> channel_axes_;  // Of the values in groups.
  DisjointSets groups_;
  int unchanged_;                   // A group joined to this one has a reader that cannot undo factors.
  std::map<int, Factors> factors_;  // By the roots of the groups.
};

}  // namespace

std::map<int, Equalization> equalize_channels(const Graph& graph, const std::map<int, LayerQuantParams>& layers) {
  return ChannelEqualizer(graph, layers).run();
}

}  // namespace ingot::passes
