#include <algorithm>
#include <utility>

#include "base/data_type.h"
#include "graph/decompose.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/mixed/half_choices.h"
#include "precision/passes.h"

namespace ingot::passes {
namespace {

using Mode = HalfChoices::Mode;

int64_t count_nodes(const Graph& graph) {
  int64_t count = std::ssize(graph.nodes());
  for (const Node& node : graph.nodes()) {
    for (const Graph* subgraph : subgraphs_of(node.op)) count += count_nodes(*subgraph);
  }
  return count;
}

/// The graph with the switches as its last input, which it hands on to its subgraphs.
Graph with_switches(const Graph& graph, int64_t count) {
  Builder builder;
  Values copies(graph.value_count());
  for (const Value input : graph.inputs()) copies[input.id()] = builder.copy(input.node(), {})[0];
  const Value switches = builder.input(switches_input, {DataType::boolean, {count}});
  for (const Check& check : graph.checks()) builder.require(check.condition, check.message, check.shown);
  for (const Node& node : graph.nodes()) {
    if (std::holds_alternative<op::Input>(node.op)) continue;
    builder.set_origin(node.origin);
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(copies[input.id()]);
    const auto nested = with_subgraphs(node.op, [&](const Graph& subgraph) { return with_switches(subgraph, count); });
    if (nested) inputs.push_back(switches);
    std::ranges::copy(
        nested ? builder.control_flow(*nested, inputs, node.outputs, node.defines) : builder.copy(node, inputs),
        copies.begin() + node.first_value_id);
  }
  for (const Output& output : graph.outputs()) builder.output(output.name, copies[output.value.id()]);
  return builder.finish();
}

/// Carries out the choices for one graph: with casts, or in a simulation with rounding that can be switched off.
class HalfConverter {
 public:
  HalfConverter(const Graph& graph, DataType half, const Options& options, PrecisionLog& log)
      : graph_(graph), half_(half), options_(options), choices_(graph, half, options.layers), log_(log) {}

  Graph run() {
    return Rewriter::run(graph_, [&](Rewriter& rewriter, const Node& node) { return rewrite(rewriter, node); });
  }

 private:
  Values rewrite(Rewriter& rewriter, const Node& node) {
    Builder& builder = rewriter.builder();
    if (options_.layers.simulates) switches_input_ = rewriter[graph_.inputs().back()];
    const HalfChoices::Choice& choice = choices_.of(node);
    if (!choice.reason.empty()) log_.fp32[label_of(node.origin)] = choice.reason;
    const bool is_float32 = node.outputs.size() == 1 && node.outputs[0].element == DataType::float32;
    Values results = is_float32 && epilogue_in(node.op) ? Values{rewrite_layer(rewriter, node.output())}
                                                        : rewrite_other(rewriter, node);
    // A CachedAttention's caches keep their type.
    if (!is_float32 && choice.mode == Mode::fp32) return results;
    const bool stores_half = choices_.stores_half(node.output());
    const bool rounds = choice.mode == Mode::half ? is_heavy(node) : stores_half;
    const Value result = rounds ? to_half(builder, results[0], node.output()) : results[0];
    results[0] = stores_half ? result : to_fp32(builder, result);
    return results;
  }

  Values rewrite_other(Rewriter& rewriter, const Node& node) {
    Builder& builder = rewriter.builder();
    Values inputs = rewriter.inputs_of(node);
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (node.inputs[k].element() != DataType::float32) continue;
      if (!choices_.takes_half(node, k)) {
        inputs[k] = to_fp32(builder, inputs[k]);
      } else if (is_heavy(node) || !choices_.stores_half(node.inputs[k])) {
        inputs[k] = to_half(builder, inputs[k], node.inputs[k]);
      }
    }
    if (const auto* attention = std::get_if<op::Attention>(&node.op); attention != nullptr && forbids_tf32(node)) {
      op::Attention exact = *attention;
      exact.forbids_tf32 = true;
      return {builder.attention(inputs, exact)};
    }
    const std::optional<Op> converted = with_subgraphs(
        node.op, [&](const Graph& subgraph) { return HalfConverter(subgraph, half_, options_, log_).run(); });
    return converted ? builder.control_flow(*converted, inputs, node.outputs, node.defines)
                     : builder.copy(node, inputs);
  }

  Value rewrite_layer(Rewriter& rewriter, Value old) {
    Builder& builder = rewriter.builder();
    const HalfChoices::Choice& choice = choices_.of(old.node());
    Contraction layer = *Contraction::of(rewriter, old);
    Epilogue& epilogue = layer.epilogue();
    if (epilogue.quantized) {
      // A CPU's 8-bit routines do not check, and leave that to a cast.
      if (choice.mode == Mode::half && options_.device != Device::Kind::cpu) {
        epilogue.result = half_;
        epilogue.checks_overflow = choices_.needs_check(old);
      }
      return layer.build(builder);
    }
    epilogue.checks_overflow = choice.mode != Mode::fp32 && choices_.needs_check(old) && !options_.layers.simulates;
    epilogue.forbids_tf32 = forbids_tf32(old.node());
    Epilogue later;
    Value residual;
    if (choice.mode == Mode::half_sums) {
      std::swap(later.activation, epilogue.activation);
      std::swap(later.residual, epilogue.residual);
      std::swap(residual, layer.residual);
    }
    const Contraction before = *Contraction::of(old);
    for (Value Contraction::* operand :
         {&Contraction::x, &Contraction::weights, &Contraction::bias, &Contraction::residual}) {
      Value& value = layer.*operand;
      if (value) value = choice.mode == Mode::fp32 ? to_fp32(builder, value) : to_half(builder, value, before.*operand);
    }
    Value result = layer.build(builder);
    if (choice.mode != Mode::half_sums) return result;

    result = to_fp32(builder, to_half(builder, result, old));
    const auto add_residual = [&] { result = builder.map(Function::add, {result, to_fp32(builder, residual)}); };
    if (later.residual == Epilogue::Residual::before_activation) add_residual();
    result = decompose(builder, later.activation, result);
    if (later.residual == Epilogue::Residual::after_activation) add_residual();
    return result;
  }

  bool forbids_tf32(const Node& node) const { return choices_.of(node).needs_digits || options_.layers.simulates; }

  static Value to_fp32(Builder& builder, Value value) { return builder.cast(value, DataType::float32); }

  /// `value` is what became of `old`.
  Value to_half(Builder& builder, Value value, Value old) {
    log_.stores_half = true;
    const bool is_constant = before_movement(value).as<op::Constant>() != nullptr;
    if (options_.layers.simulates) return is_constant ? value : rounded_if_switched_on(builder, value);
    const auto is_widened = [&](Value x) { return x.is(Function::cast) && x.input(0).element() == half_; };
    if (is_widened(value)) return value.input(0);
    if (as_unguarded(value) && is_widened(value.input(0)))
      return builder.copy(value.node(), {value.input(0).input(0)})[0];
    // Cast weights in their stored layout, so that a transposed matrix is still read in place.
    if (is_constant && as_unguarded(value)) return builder.copy(value.node(), {builder.cast(value.input(0), half_)})[0];
    return builder.cast(value, half_, choices_.needs_check(old));
  }

  Value rounded_if_switched_on(Builder& builder, Value value) {
    const std::string label = label_of(builder.origin());
    if (label.empty()) return value;
    const int64_t element = std::ranges::find(log_.switches, label) - log_.switches.begin();
    if (element == std::ssize(log_.switches)) log_.switches.push_back(label);
    const Value is_on = builder.reindex(switches_input_, {}, {{element}});
    // What is switched off must not overflow.
    const Value chosen = builder.map(Function::select, {is_on, value, builder.full(value.type(), 0)});
    const Value rounded = to_fp32(builder, builder.cast(chosen, half_, half_ == DataType::float16));
    return builder.map(Function::select, {is_on, rounded, value});
  }

  const Graph& graph_;
  DataType half_;
  const Options& options_;
  HalfChoices choices_;
  PrecisionLog& log_;
  Value switches_input_;
};

}  // namespace

Graph use_half_precision(const Graph& graph, DataType half, const Options& options, PrecisionLog& log) {
  const Graph source = options.layers.simulates ? with_switches(graph, count_nodes(graph)) : graph;
  return HalfConverter(source, half, options, log).run();
}

}  // namespace ingot::passes
