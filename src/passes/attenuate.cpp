#include "passes/attenuate.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/estimate.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Leaves six octaves above the subnormals, for data that is quieter than any rehearsal's.
constexpr double lowest_peak = 0x1p-8;
/// Weights that are scaled by more would not fit float16 themselves.
constexpr double largest_divisor = 1 << 12;

/// A steeper gate makes up for a smaller argument.
bool has_gate(const Activation& activation) {
  return activation.kind == Activation::Kind::silu || activation.kind == Activation::Kind::hard_swish;
}

/// So that a transposed matrix is still read in place.
Value scaled_as_it_lies(Builder& builder, Value value, double factor) {
  if (factor == 1 || !as_unguarded(value)) return scale_by(builder, value, factor);
  return builder.copy(value.node(), {scale_by(builder, value.input(0), factor)})[0];
}

class Attenuator {
 public:
  Attenuator(const Graph& graph, const Swings& swings)
      : graph_(graph),
        swings_(swings),
        constants_(constant_values(graph)),
        chosen_(graph),
        attenuated_(graph.value_count()) {}

  std::optional<Attenuated> run(Ending ending, const Quantization& known) {
    Values too_loud;
    for (const Node& node : graph_.nodes()) {
      if (epilogue_in(node.op) == nullptr) continue;
      for (const Value value : {node.inputs[0], node.output()}) {
        if (loudest(value) <= largest_float16) continue;
        const double needed = std::exp2(std::ceil(std::log2(loudest(value) / largest_float16)));
        if (needed > largest_divisor || !can_take(value, needed)) continue;
        divisor_ = std::max(divisor_, needed);
        too_loud.push_back(value);
      }
    }
    if (too_loud.empty()) return std::nullopt;
    spread_from(std::move(too_loud));
    if (ending == Ending::early) drop_quiet_ends();
    drop_dead_ends();
    const auto rule = [&](Rewriter& rewriter, Value old) { return rewrite(rewriter, old); };
    return Attenuated{fold_constants(replace_values(graph_, rule)), divisor_, with_ranges_divided(known)};
  }

 private:
  bool has_plain_weights(const Product& layer) const {
    return layer.has_stored_floats() && constants_.contains(layer.weights);
  }

  /// Ranges go by the labels of ONNX nodes.
  Quantization with_ranges_divided(Quantization known) const {
    std::set<std::string> results;
    std::set<std::string> inputs;
    for (const Node& node : graph_.nodes()) {
      const std::span<const std::string> labels = node.origin.nodes();
      if (node.outputs.size() != 1 || labels.empty()) continue;
      const std::optional<Product> layer = Product::of(node.output());
      if (chosen_.contains(node.output())) results.insert(labels.begin(), labels.end());
      if (layer && chosen_.contains(layer->x) && has_plain_weights(*layer)) inputs.insert(labels.front());
    }
    for (auto& [label, range] : known.result_ranges)
      range /= results.contains(label) ? static_cast<float>(divisor_) : 1;
    for (auto& [label, range] : known.input_ranges) range /= inputs.contains(label) ? static_cast<float>(divisor_) : 1;
    return known;
  }

  /// The inputs that are as much smaller as the result is. A layer's `x` is not among them: its weights can make up.
  Values inputs_in_step(Value value) const {
    const std::optional<Product> layer = Product::of(value);
    if (layer) return layer->residual ? Values{layer->residual} : Values{};
    const Values& inputs = value.node().inputs;
    if ((value.is(Function::mul) || value.is(Function::div)) && inputs[0] == inputs[1]) return {};
    // The quieter factor is a scale or a gate.
    if (value.is(Function::mul)) return {loudest(inputs[0]) >= loudest(inputs[1]) ? inputs[0] : inputs[1]};
    return value.is(Function::div) || value.as<op::Gather>() ? Values{inputs[0]} : amplified_alike(value);
  }

  double loudest(Value value) const { return swings_.contains(value) ? swings_.at(value).loudest : 0; }

  bool can_take(Value value, double divisor) const {
    if (value.element() != DataType::float32 || constants_.contains(value)) return false;
    const auto swing = swings_.find(value);
    if (swing != swings_.end() && swing->second.faintest < lowest_peak * divisor) return false;
    const std::optional<Product> layer = Product::of(value);
    if (!layer) return !inputs_in_step(value).empty();
    return has_plain_weights(*layer) && (passes_gains_on(layer->activation()) || has_gate(layer->activation()));
  }

  /// As far as it can go, both ways: each end costs a multiplication.
  void spread_from(Values pending) {
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (chosen_.contains(value) || !can_take(value, divisor_)) continue;
      chosen_.insert(value);
      std::ranges::copy(inputs_in_step(value), std::back_inserter(pending));
      for (const Node* reader : graph_.uses().readers(value)) {
        if (reader->outputs.size() != 1) continue;
        const Value next = reader->output();
        if (Product::of(next) || std::ranges::count(inputs_in_step(next), value) > 0) pending.push_back(next);
      }
    }
  }

  /// Keeps what is too loud or leads there, and what follows from that up to the next layers.
  void drop_quiet_ends() {
    ValueSet kept(graph_);
    const auto is_kept = [&](Value value) { return kept.contains(value); };
    const auto makes_kept = [&](const Node* node) { return !node->outputs.empty() && is_kept(node->output()); };
    for (const Node& node : graph_.nodes() | std::views::reverse) {
      if (!is_chosen(node)) continue;
      const Value value = node.output();
      if (loudest(value) > largest_float16 || std::ranges::any_of(graph_.uses().readers(value), makes_kept)) {
        kept.insert(value);
      }
    }
    for (const Node& node : graph_.nodes()) {
      if (is_chosen(node) && std::ranges::any_of(inputs_in_step(node.output()), is_kept)) kept.insert(node.output());
    }
    chosen_ = std::move(kept);
  }

  /// What leads to no layer gains nothing, and scaling it would hide its pattern from the estimates.
  void drop_dead_ends() {
    ValueSet useful(graph_);
    ValueSet kept(graph_);
    for (const Node& node : graph_.nodes() | std::views::reverse) {
      const bool is_layer = epilogue_in(node.op) != nullptr;
      if (is_layer) useful.insert(node.inputs[0]);
      if (!is_chosen(node) || !(is_layer || useful.contains(node.output()))) continue;
      kept.insert(node.output());
      for (const Value input : inputs_in_step(node.output())) useful.insert(input);
    }
    chosen_ = std::move(kept);
  }

  bool is_chosen(const Node& node) const { return node.outputs.size() == 1 && chosen_.contains(node.output()); }

  /// What replaces a value has its true size, and is dropped if all readers take the attenuated one.
  Value rewrite(Rewriter& rewriter, Value old) {
    const std::optional<Product> layer = Product::of(old);
    const bool shrinks = chosen_.contains(old);
    if (!shrinks && !(layer && chosen_.contains(layer->x) && has_plain_weights(*layer))) return {};
    const Value result = layer ? rebuild_layer(rewriter, old) : rebuild_other(rewriter, old);
    if (!shrinks) return result;
    attenuated_[old.id()] = result;
    return scale_by(rewriter.builder(), result, divisor_);
  }

  Value rebuild_layer(Rewriter& rewriter, Value old) const {
    const Product before = *Product::of(old);
    Product layer = *Product::of(rewriter, old);
    double gain = 1;
    if (chosen_.contains(before.x)) {
      layer.x = attenuated(rewriter, before.x);
      gain *= divisor_;
    }
    if (chosen_.contains(old)) {
      if (layer.bias) layer.bias = attenuated(rewriter, before.bias);
      if (layer.residual) layer.residual = attenuated(rewriter, before.residual);
      if (has_gate(layer.activation())) layer.epilogue().activation.steepness *= static_cast<float>(divisor_);
      gain /= divisor_;
    }
    layer.weights = scaled_as_it_lies(rewriter.builder(), layer.weights, gain);
    return layer.build(rewriter.builder());
  }

  Value rebuild_other(Rewriter& rewriter, Value old) const {
    const Values in_step = inputs_in_step(old);
    Values inputs;
    for (const Value input : old.node().inputs) {
      inputs.push_back(std::ranges::count(in_step, input) > 0 ? attenuated(rewriter, input) : rewriter[input]);
    }
    return rewriter.builder().copy(old.node(), inputs)[0];
  }

  Value attenuated(Rewriter& rewriter, Value old) const {
    if (chosen_.contains(old)) return attenuated_[old.id()];
    return scaled_as_it_lies(rewriter.builder(), rewriter[old], 1 / divisor_);
  }

  const Graph& graph_;
  const Swings& swings_;
  ValueSet constants_;
  ValueSet chosen_;
  Values attenuated_;  // In the new graph, by the old values.
  double divisor_ = 1;
};

}  // namespace

std::optional<Attenuated> attenuate(const Graph& graph, const Swings& swings, Ending ending,
                                    const Quantization& known) {
  return Attenuator(graph, swings).run(ending, known);
}

}  // namespace ingot::passes
