#include <algorithm>
#include <utility>

#include "base/data_type.h"
#include "graph/decompose.h"
#include "passes/analysis.h"
#include "passes/attenuate.h"
#include "passes/edit.h"
#include "passes/half_fit.h"
#include "passes/match.h"
#include "passes/measured_ranges.h"
#include "passes/passes.h"

// Heavy nodes take and give 16 bits, unless a value would not fit. Between them, what matters is the type of the values
// that end up in memory: one that came from 16 bits goes back to them if it fits and nothing depends on its last
// places. All else stays float32, which costs nothing inside a fused kernel.

namespace ingot::passes {
namespace {

/// A smaller table may hold coordinates or labels, and would save nothing.
constexpr int64_t smallest_embedding_table = 1 << 16;

class Narrower {
 public:
  Narrower(const Graph& graph, DataType half, HalfFit fit, const Options& options)
      : graph_(graph),
        half_(half),
        uses_(graph.uses()),
        fit_(std::move(fit)),
        options_(options),
        constants_(constant_values(graph)),
        rounded_(graph) {}

  Graph run() {
    return Rewriter::run(graph_, [&](Rewriter& rewriter, const Node& node) { return rewrite(rewriter, node); });
  }

 private:
  Values rewrite(Rewriter& rewriter, const Node& node) {
    Builder& builder = rewriter.builder();
    if (const Epilogue* epilogue = epilogue_in(node.op)) {
      if (epilogue->quantized) return {narrow_result(rewriter, node.output())};
      if (fit_.has_wide_residual_alone(node.output())) return {add_residual_apart(rewriter, node.output())};
      if (fit_.loses_its_limit(node.output())) return {activate_apart(rewriter, node.output())};
    }
    const bool is_narrow = runs_narrow(rewriter, node);
    if (!is_narrow && is_heavy(node) && node.outputs[0].element == DataType::float32 && options_.explain_wide) {
      options_.explain_wide(node.origin, fit_.obstacle_to(node.output()));
    }
    Values inputs = rewriter.inputs_of(node);
    bool reads_rounded = std::holds_alternative<op::Dequantize>(node.op);
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Value old = node.inputs[k];
      reads_rounded |= rounded_.contains(old);
      if (old.element() != DataType::float32) continue;
      const bool narrows = is_narrow && !fit_.is_wide_bias(node, k);
      inputs[k] = convert(builder, inputs[k], narrows ? half_ : DataType::float32);
    }
    Values results = copy(builder, node, inputs);
    if (results.size() != 1 || node.outputs[0].element != DataType::float32) return results;

    const Value old = node.output();
    if (is_narrow || reads_rounded) rounded_.insert(old);
    if (uses_.is_output(old)) {
      results[0] = convert(builder, results[0], DataType::float32);
    } else if (rounded_.contains(old) && fit_.may_round(old) && is_likely_stored(old)) {
      results[0] = convert(builder, results[0], half_);
    }
    return results;
  }

  Values copy(Builder& builder, const Node& node, const Values& inputs) const {
    const std::optional<Op> narrowed = with_subgraphs(node.op, [&](const Graph& subgraph) {
      return Narrower(subgraph, half_, fit_.inside(node, subgraph), options_).run();
    });
    return narrowed ? builder.control_flow(*narrowed, inputs, node.outputs, node.defines) : builder.copy(node, inputs);
  }

  Value add_residual_apart(Rewriter& rewriter, Value old) {
    Builder& builder = rewriter.builder();
    Product layer = *Product::of(rewriter, old);
    const Value stream = convert(builder, layer.residual, DataType::float32);
    Epilogue& epilogue = layer.epilogue();
    Activation later;
    if (epilogue.residual == Epilogue::Residual::before_activation) std::swap(later, epilogue.activation);
    epilogue.residual = Epilogue::Residual::none;
    layer.residual = {};
    rounded_.insert(old);
    const Value branch = build_narrow(builder, layer);
    return decompose(builder, later, builder.map(Function::add, {branch, stream}));
  }

  Value activate_apart(Rewriter& rewriter, Value old) {
    Product layer = *Product::of(rewriter, old);
    const Activation later = std::exchange(layer.epilogue().activation, {});
    rounded_.insert(old);
    return decompose(rewriter.builder(), later, build_narrow(rewriter.builder(), layer));
  }

  /// Gives the result as float32.
  Value build_narrow(Builder& builder, Product layer) const {
    for (Value* operand : {&layer.x, &layer.weights, &layer.bias, &layer.residual}) {
      if (*operand) *operand = convert(builder, *operand, half_);
    }
    return builder.cast(layer.build(builder), DataType::float32);
  }

  /// Of a quantised product, whose operands are narrow already.
  Value narrow_result(Rewriter& rewriter, Value old) {
    Builder& builder = rewriter.builder();
    Product product = *Product::of(rewriter, old);
    if (old.element() != DataType::float32) return product.build(builder);
    rounded_.insert(old);
    const DataType type = fit_.fits(old) ? half_ : DataType::float32;
    product.epilogue().result = type;
    return convert(builder, product.build(builder), uses_.is_output(old) ? DataType::float32 : type);
  }

  bool is_embedding_table(Value value) const {
    return constants_.contains(value) && product(value.shape()).offset() >= smallest_embedding_table;
  }

  /// Whether `value` is the end of a run of nodes that fuse. A sum is kept wide all the same: it is small, and what
  /// divides it may come later.
  bool is_likely_stored(Value value) const {
    if (value.as<op::Reindex>() || value.as<op::Reduce>()) return false;
    const Node* reader = uses_.sole_reader(value);
    if (reader != nullptr && std::holds_alternative<op::Reindex>(reader->op)) {
      const Value moved = reader->output();
      if (product(moved.shape()) == product(value.shape())) reader = uses_.sole_reader(moved);
    }
    if (reader == nullptr || reader->outputs.empty()) return true;
    const Value next = reader->output();
    return !next.as<op::Map>() && !next.as<op::Normalize>() && !next.as<op::Softmax>() && !next.as<op::Reduce>() &&
           !next.as<op::Quantize>();
  }

  /// Whether the node takes its float32 inputs in 16 bits.
  bool runs_narrow(Rewriter& rewriter, const Node& node) const {
    if (node.outputs.size() != 1 || node.outputs[0].element != DataType::float32) return false;
    const Value old = node.output();
    if (is_heavy(node)) return fit_.obstacle_to(old).empty();
    const auto is_narrow = [&](Value input) { return rewriter[input].element() == half_; };
    if (const auto* reindex = old.as<op::Reindex>()) {
      const bool keeps_fill = reindex->guards.empty() || reindex->fill.as(half_).real() == reindex->fill.real();
      return is_narrow(old.input(0)) && keeps_fill;
    }
    if (old.as<op::Gather>())
      return is_narrow(old.input(0)) || (is_embedding_table(old.input(0)) && fit_.may_round(old));
    if (old.as<op::Concat>()) {
      const auto is_inexact = [&](Value part) { return rounded_.contains(part) || constants_.contains(part); };
      return std::ranges::all_of(node.inputs, is_narrow) ||
             (fit_.may_round(old) && std::ranges::any_of(node.inputs, is_narrow) &&
              std::ranges::all_of(node.inputs, is_inexact));
    }
    const auto* reduce = old.as<op::Reduce>();
    const bool picks =
        reduce != nullptr && (reduce->reduction == Reduction::max || reduce->reduction == Reduction::min);
    return picks && is_narrow(old.input(0));
  }

  static Value convert(Builder& builder, Value value, DataType to) {
    if (value.element() == to) return value;
    if (value.is(Function::cast) && value.input(0).element() == to && is_half(to)) return value.input(0);
    // Weights are cast as they lie, so that a transposed matrix is still read in place.
    if (as_unguarded(value) && value.input(0).as<op::Constant>()) {
      return builder.copy(value.node(), {builder.cast(value.input(0), to)})[0];
    }
    return builder.cast(value, to);
  }

  const Graph& graph_;
  DataType half_;
  const Uses& uses_;
  HalfFit fit_;
  const Options& options_;
  ValueSet constants_;
  ValueSet rounded_;  // What is computed from 16-bit values, and so has little to lose.
};

HalfFit fit_of(const Graph& graph, DataType half, const Misfits& misfits, const Options& options) {
  return {graph, half, Magnitudes(graph, estimate_inputs(graph, options)), misfits};
}

/// An early ending adds no work, but the estimates may take fright at the weights that it enlarges.
std::optional<Attenuated> best_attenuation(const Graph& graph, const Swings& swings, const Options& options) {
  std::optional<Attenuated> early = attenuate(graph, swings, Ending::early, options.quantization);
  if (!early) return std::nullopt;
  std::optional<Attenuated> late = attenuate(graph, swings, Ending::late, options.quantization);
  const Misfits none;
  const auto wide_in = [&](const Graph& some) {
    return fit_of(some, DataType::float16, none, options).count_wide_layers(some);
  };
  return late && wide_in(late->graph) < wide_in(early->graph) ? std::move(late) : std::move(early);
}

Graph narrow(const Graph& graph, DataType half, HalfFit fit, const Misfits& misfits, const Options& options) {
  if (misfits.rest_on_a_guess && options.precision == Precision::fp16) {
    const bool has_samples = !options.quantization.model_input_ranges.empty();
    options.reporter.info("some layers stay in FP32 for inputs of up to {}; if yours are smaller, give samples {}",
                          ordinary_magnitude, has_samples ? "in which no input is all zeros" : "(--calibration)");
  }
  return Narrower(graph, half, std::move(fit), options).run();
}

}  // namespace

Graph use_half_precision(const Graph& graph, DataType half, const Options& options) {
  const Misfits misfits = half == DataType::float16 ? find_misfits(graph, options) : Misfits();
  HalfFit fit = fit_of(graph, half, misfits, options);
  // An attenuated graph is judged afresh, since its small values may now underflow.
  if (const std::optional<Attenuated> quieter = best_attenuation(graph, misfits.swings, options)) {
    Options adjusted = options;
    adjusted.quantization = quieter->known;
    const Misfits remaining = find_misfits(quieter->graph, adjusted);
    HalfFit quieter_fit = fit_of(quieter->graph, half, remaining, options);
    const int64_t saved = fit.count_wide_layers(graph) - quieter_fit.count_wide_layers(quieter->graph);
    if (saved > 0) {
      options.reporter.verbose("{} more layers fit float16 with their values divided by {}", saved, quieter->divisor);
      return narrow(quieter->graph, half, std::move(quieter_fit), remaining, options);
    }
  }
  return narrow(graph, half, std::move(fit), misfits, options);
}

}  // namespace ingot::passes
