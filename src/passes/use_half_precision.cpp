#include <algorithm>
#include <utility>

#include "base/data_type.h"
#include "graph/decompose.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/magnitudes.h"
#include "passes/match.h"
#include "passes/misfits.h"
#include "passes/passes.h"

// Heavy nodes take and give 16 bits, unless a value would not fit. Between them, what matters is the type of the values
// that end up in memory: one that came from 16 bits goes back to them if it fits and nothing depends on its last
// places. All else stays float32, which costs nothing inside a fused kernel.

namespace ingot::passes {
namespace {

/// A MatMul this shallow makes angles or coordinates, and gains nothing from tensor cores.
constexpr int64_t shallow_depth = 4;
/// An error in a bias is a relative error in the attention, so a larger one needs more bits.
constexpr double largest_narrow_bias = 128;
/// The lowest float32, a common mask, lies beyond it.
constexpr double largest_bfloat16 = 3.38e38;
/// A smaller table may hold coordinates or labels, and would save nothing.
constexpr int64_t smallest_embedding_table = 1 << 16;

/// Whether the node magnifies the rounding of that input.
bool is_sensitive(const Node& node, int input) {
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr || !is_float(node.inputs[input].element())) return is_discontinuous(node, input);
  switch (map->function) {
    case Function::div: return input == 1;
    case Function::sin:
    case Function::cos:
    case Function::tan:
    case Function::exp:
    case Function::pow:
    case Function::log:
    case Function::sqrt:
    case Function::rsqrt: return true;
    default: return is_discontinuous(node, input);
  }
}

class Narrower {
 public:
  Narrower(const Graph& graph, DataType half, Magnitudes magnitudes, const Misfits& misfits, const Options& options)
      : graph_(graph),
        half_(half),
        uses_(graph.uses()),
        magnitudes_(std::move(magnitudes)),
        misfits_(misfits),
        options_(options),
        constants_(constant_values(graph)),
        sensitive_(values_feeding(graph, is_sensitive)),
        rounded_(graph) {}

  Graph run() {
    return Rewriter::run(graph_, [&](Rewriter& rewriter, const Node& node) { return rewrite(rewriter, node); });
  }

 private:
  Values rewrite(Rewriter& rewriter, const Node& node) {
    Builder& builder = rewriter.builder();
    if (const Epilogue* epilogue = epilogue_in(node.op)) {
      if (epilogue->quantized) return {narrow_result(rewriter, node.output())};
      if (has_wide_residual_alone(node.output())) return {add_residual_apart(rewriter, node.output())};
    }
    const bool is_narrow = runs_narrow(rewriter, node);
    if (!is_narrow && is_heavy(node) && node.outputs[0].element == DataType::float32 && options_.explain_wide) {
      options_.explain_wide(node.origin, obstacle_to(node.output()));
    }
    Values inputs = rewriter.inputs_of(node);
    bool reads_rounded = std::holds_alternative<op::Dequantize>(node.op);
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Value old = node.inputs[k];
      reads_rounded |= rounded_.contains(old);
      if (old.element() != DataType::float32) continue;
      const bool narrows = is_narrow && !is_wide_bias(node, k);
      inputs[k] = convert(builder, inputs[k], narrows ? half_ : DataType::float32);
    }
    Values results = copy(builder, node, inputs);
    if (results.size() != 1 || node.outputs[0].element != DataType::float32) return results;

    const Value old = node.output();
    if (is_narrow || reads_rounded) rounded_.insert(old);
    if (uses_.is_output(old)) {
      results[0] = convert(builder, results[0], DataType::float32);
    } else if (rounded_.contains(old) && may_round(old) && is_likely_stored(old)) {
      results[0] = convert(builder, results[0], half_);
    }
    return results;
  }

  Values copy(Builder& builder, const Node& node, const Values& inputs) const {
    const std::optional<Op> narrowed = with_subgraphs(node.op, [&](const Graph& subgraph) {
      return Narrower(subgraph, half_, magnitudes_.inside(node, subgraph), misfits_, options_).run();
    });
    return narrowed ? builder.control_flow(*narrowed, inputs, node.outputs, node.defines) : builder.copy(node, inputs);
  }

  /// Whether a layer could run narrow but for the stream that it adds to.
  bool has_wide_residual_alone(Value old) const {
    const Product layer = *Product::of(old);
    return layer.residual && old.element() == DataType::float32 && !obstacle_to(old).empty() && fits(layer.x) &&
           fits(layer.weights) && fits(magnitudes_.of_sums(old)) && !misfits_.has_sums_of(old) &&
           !is_shallow_and_sensitive(old);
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
    for (Value* operand : {&layer.x, &layer.weights, &layer.bias}) {
      if (*operand) *operand = convert(builder, *operand, half_);
    }
    rounded_.insert(old);
    const Value branch = builder.cast(layer.build(builder), DataType::float32);
    return decompose(builder, later, builder.map(Function::add, {branch, stream}));
  }

  /// Of a quantised product, whose operands are narrow already.
  Value narrow_result(Rewriter& rewriter, Value old) {
    Builder& builder = rewriter.builder();
    Product product = *Product::of(rewriter, old);
    if (old.element() != DataType::float32) return product.build(builder);
    rounded_.insert(old);
    const DataType type = fits(old) ? half_ : DataType::float32;
    product.epilogue().result = type;
    return convert(builder, product.build(builder), uses_.is_output(old) ? DataType::float32 : type);
  }

  bool fits(const Estimate& estimate) const {
    return half_ == DataType::bfloat16 ? estimate.magnitude <= largest_bfloat16 : suits_float16(estimate);
  }

  bool fits(Value value) const { return fits(magnitudes_[value]) && !misfits_.has(value); }

  /// A heavy node has much to gain from 16 bits, and any other little, so those keep a wider margin.
  bool may_round(Value value) const {
    const bool has_margin = half_ == DataType::bfloat16 || magnitudes_[value].magnitude <= largest_float16 / 4;
    return fits(value) && has_margin && !sensitive_.contains(value);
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

  bool is_wide_bias(const Node& node, size_t input) const {
    return std::holds_alternative<op::Attention>(node.op) && input == 3 &&
           magnitudes_[node.inputs[input]].magnitude > largest_narrow_bias;
  }

  bool is_shallow_and_sensitive(Value old) const {
    return old.as<op::MatMul>() && proves_at_most(old.input(0).shape().back(), shallow_depth) &&
           sensitive_.contains(old);
  }

  std::string why_unfit(Value value) const {
    if (misfits_.has(value)) return misfits_.reasons.at(value);
    const double magnitude = magnitudes_[value].magnitude;
    if (fits(Estimate{magnitude})) return "is estimated to underflow";
    return magnitude < largest_bfloat16 ? fmt::format("is estimated to reach {:.2g}", magnitude) : "may be of any size";
  }

  /// Why a heavy node cannot run in 16 bits; empty if it can.
  std::string obstacle_to(Value old) const {
    const Values& inputs = old.node().inputs;
    const size_t operands = old.as<op::Attention>() ? 3 : 2;
    for (const Value operand : std::span(inputs).first(operands)) {
      if (!fits(operand)) return (constants_.contains(operand) ? "a weight " : "an input ") + why_unfit(operand);
    }
    if (!fits(old)) return "its result " + why_unfit(old);
    if (old.as<op::Attention>()) return {};
    for (const Value addend : std::span(inputs).subspan(operands)) {
      // It is added to more, so it may underflow, unless that was seen to matter or it keeps a divisor from 0.
      const bool is_guard = sensitive_.contains(old) && constants_.contains(addend);
      const bool is_fit =
          is_guard ? fits(addend) : fits(Estimate{magnitudes_[addend].magnitude}) && !misfits_.has(addend);
      if (!is_fit) return "its bias or residual " + why_unfit(addend);
    }
    return is_shallow_and_sensitive(old) ? "it makes angles or coordinates" : "";
  }

  /// Whether the node takes its float32 inputs in 16 bits.
  bool runs_narrow(Rewriter& rewriter, const Node& node) const {
    if (node.outputs.size() != 1 || node.outputs[0].element != DataType::float32) return false;
    const Value old = node.output();
    if (is_heavy(node)) return obstacle_to(old).empty();
    const auto is_narrow = [&](Value input) { return rewriter[input].element() == half_; };
    if (const auto* reindex = old.as<op::Reindex>()) {
      const bool keeps_fill = reindex->guards.empty() || reindex->fill.as(half_).real() == reindex->fill.real();
      return is_narrow(old.input(0)) && keeps_fill;
    }
    if (old.as<op::Gather>()) return is_narrow(old.input(0)) || (is_embedding_table(old.input(0)) && may_round(old));
    if (old.as<op::Concat>()) {
      const auto is_inexact = [&](Value part) { return rounded_.contains(part) || constants_.contains(part); };
      return std::ranges::all_of(node.inputs, is_narrow) ||
             (may_round(old) && std::ranges::any_of(node.inputs, is_narrow) &&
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
  Magnitudes magnitudes_;
  const Misfits& misfits_;
  const Options& options_;
  ValueSet constants_;
  ValueSet sensitive_;
  ValueSet rounded_;  // What is computed from 16-bit values, and so has little to lose.
};

}  // namespace

Graph use_half_precision(const Graph& graph, DataType half, const Options& options) {
  const Misfits misfits = half == DataType::float16 ? find_misfits(graph, options) : Misfits();
  return Narrower(graph, half, Magnitudes(graph), misfits, options).run();
}

}  // namespace ingot::passes
