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

/// What an activation gains in steps, its weights lose.
constexpr float largest_gain = 8;

/// Lowers `gains` until no channel of a tensor with these statistics leaves the grid.
void fit_gains(Gains& gains, const ChannelStatistics* channels, const Grid& grid) {
  const bool is_known = channels != nullptr && channels->bounds.size() == gains.size();
  const float top = grid.scale * static_cast<float>(highest_of(grid.type).real());
  for (size_t channel = 0; channel < gains.size(); ++channel) {
    gains[channel] = is_known ? std::clamp(top / channels->bounds[channel], 1.0F, gains[channel]) : 1;
  }
}

Gains unless_all_one(Gains gains) {
  return std::ranges::all_of(gains, [](float gain) { return gain == 1; }) ? Gains{} : std::move(gains);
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

/// A group is the results of products, and what is made of them channel by channel, that must share their gains.
class GainChooser {
 public:
  GainChooser(const Graph& graph, const std::map<int, LayerGrids>& layers)
      : graph_(graph),
        layers_(layers),
        constants_(constant_values(graph)),
        moved_from_products_(graph),
        channel_axes_(graph.value_count()),
        groups_(graph.value_count() + 1),
        unchanged_(graph.value_count()) {}

  std::map<int, ProductGains> run() {
    for (const Node& node : graph_.nodes()) {
      const bool is_product = epilogue_in(node.op) != nullptr;
      if (is_product) start_group(node.output());
      if (!is_product && (node.outputs.size() != 1 || !extend_group(node.output()))) keep_all(node.inputs);
    }
    for (const Output& output : graph_.outputs()) keep(output.value);

    for (const Value value : products_) {
      const auto layer = layers_.find(value.id());
      if (layer == layers_.end()) continue;
      const LayerGrids& quant_params = layer->second;
      fit_group(value.input(0), quant_params.input_channels, quant_params.input);
      if (quant_params.residual)
        fit_group(Contraction::of(value)->residual, quant_params.residual_channels, *quant_params.residual);
    }
    std::map<int, ProductGains> chosen;
    for (const Value value : products_) {
      ProductGains gains = gains_for(value);
      if (!gains.input.empty() || !gains.result.empty()) chosen[value.id()] = std::move(gains);
    }
    return chosen;
  }

 private:
  void keep(Value value) { groups_.join(value.id(), unchanged_); }

  void keep_all(const Values& values) {
    for (const Value value : values) keep(value);
  }

  bool has_channels_last(Value value) const { return channel_axes_[value.id()] == value.rank() - 1; }

  bool can_take_gains(const Contraction& product) const {
    return product.has_stored_floats() && (product.conv() || product.weights.rank() == 2) &&
           constants_.contains(product.weights) && (!product.bias || constants_.contains(product.bias));
  }

  void start_group(Value value) {
    const Contraction product = *Contraction::of(value);
    products_.push_back(value);
    moved_from_products_.insert(value);
    channel_axes_[value.id()] = value.rank() - 1;
    if (!can_take_gains(product)) keep_all(value.node().inputs);
    if (!can_take_gains(product) || !passes_gains_on(product.activation())) keep(value);
    if (!has_channels_last(product.x)) keep(product.x);
    if (product.residual) groups_.join(product.residual.id(), value.id());
    if (product.residual && !has_channels_last(product.residual)) keep(value);
    // What a product makes of constants is folded later, and may be another's bias.
    if (constants_.contains(value)) keep(value);
  }

  bool extend_group(Value value) {
    const auto is_moved = [&](Value input) { return moved_from_products_.contains(input); };
    if (std::ranges::any_of(moved_inputs(value), is_moved)) moved_from_products_.insert(value);

    const Values inputs = amplified_alike(value);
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

  void fit_group(Value value, const ChannelStatistics* channels, const Grid& grid) {
    if (!may_change(value)) return;
    const auto group = gains_.try_emplace(groups_.root_of(value.id()), value.shape().back().offset(), largest_gain);
    fit_gains(group.first->second, channels, grid);
  }

  Gains gains_of_group(Value value) {
    const auto found = gains_.find(groups_.root_of(value.id()));
    return found == gains_.end() ? Gains{} : unless_all_one(found->second);
  }

  ProductGains gains_for(Value value) {
    const Value x = value.input(0);
    ProductGains gains = {gains_of_group(x), gains_of_group(value)};
    const auto layer = layers_.find(value.id());
    // A product's bytes would have to become floats for it.
    if (may_change(x) || moved_from_products_.contains(x)) return gains;
    if (layer == layers_.end() || !can_take_gains(*Contraction::of(value))) return gains;
    Gains own(x.shape().back().offset(), largest_gain);
    fit_gains(own, layer->second.input_channels, layer->second.input);
    gains.input = unless_all_one(std::move(own));
    gains.must_amplify_input = !gains.input.empty();
    return gains;
  }

  const Graph& graph_;
  const std::map<int, LayerGrids>& layers_;
  ValueSet constants_;
  ValueSet moved_from_products_;
  Values products_;
  std::vector<std::optional<int>> channel_axes_;  // Of the values in groups.
  DisjointSets groups_;
  int unchanged_;               // A group that is joined to this one is read by something that cannot undo gains.
  std::map<int, Gains> gains_;  // By the roots of the groups.
};

}  // namespace

std::map<int, ProductGains> choose_gains(const Graph& graph, const std::map<int, LayerGrids>& layers) {
  return GainChooser(graph, layers).run();
}

}  // namespace ingot::passes
