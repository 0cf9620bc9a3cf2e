#include "precision/mixed/half_choices.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/data_type.h"
#include "base/half.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/mixed/bounds.h"

// GEMMs, convolutions and attention read and write 16 bits. A value between them is stored in 16 bits unless a
// consumer is sensitive to rounding. Values inside a fused kernel stay FP32, which costs nothing.

namespace ingot::passes {
namespace {

/// The lowest float32, a common mask, lies beyond it.
constexpr double largest_bfloat16 = 3.38e38;
/// In a tensor with a smaller amax, most elements are subnormal in float16.
constexpr double smallest_amax = 0x1p-12;
/// A MatMul with a K this small computes angles or coordinates, and gains nothing from tensor cores.
constexpr int64_t largest_tiny_k = 4;
/// An error in a bias is a relative error in the attention, so a larger one needs more bits.
constexpr double largest_attention_bias = 128;
/// A smaller table may hold coordinates or labels, and would save nothing.
constexpr int64_t smallest_embedding_table = 1 << 16;

bool has_float32_result(const Node& node) {
  const bool has_one_result = node.outputs.size() == 1 || std::holds_alternative<op::CachedAttention>(node.op);
  return has_one_result && node.outputs[0].element == DataType::float32;
}

double range_of(const std::map<std::string, float>& ranges, const std::string& label) {
  const auto found = ranges.find(label);
  return found == ranges.end() ? 0 : found->second;
}

/// Whether it is a constant with an infinite element, which a GPU's check would take for an overflow.
bool has_infinity(Value value) {
  const Tensor* floats = stored_floats(before_movement(value));
  return floats != nullptr && std::ranges::any_of(std::span(floats->data<float>(), floats->element_count()),
                                                  [](float x) { return std::isinf(x); });
}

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
    case Function::log1p:
    case Function::atanh:
    case Function::acosh:
    case Function::sqrt:
    case Function::rsqrt: return true;
    default: return is_discontinuous(node, input);
  }
}

/// The floats that a cast to an integer of more than 8 bits is computed from, back to the nearest heavy nodes and on
/// through their residuals. Every sampling operator makes its subscripts so.
ValueSet coordinates_in(const Graph& graph) {
  ValueSet found(graph);
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (node.outputs.size() != 1) continue;
    const Value value = node.output();
    const bool makes_integers = value.is(Function::cast) && is_integer(value.element()) && size_of(value.element()) > 1;
    if (!makes_integers && !found.contains(value)) continue;
    const Epilogue* epilogue = epilogue_in(node.op);
    if (epilogue != nullptr && epilogue->has_residual()) found.insert(node.inputs.back());
    for (const Value input : node.inputs) {
      if (!is_heavy(node) && is_float(input.element())) found.insert(input);
    }
  }
  return found;
}

/// Whether `value` is the end of a run of nodes that fuse. A sum is kept in FP32 all the same: it is small, and what
/// divides it may come later.
bool is_likely_stored(Value value, const Uses& uses) {
  if (value.as<op::Reindex>() || value.as<op::Reduce>()) return false;
  const Node* reader = uses.sole_reader(value);
  if (reader != nullptr && std::holds_alternative<op::Reindex>(reader->op)) {
    const Value moved = reader->output();
    if (product(moved.shape()) == product(value.shape())) reader = uses.sole_reader(moved);
  }
  if (reader == nullptr || reader->outputs.empty()) return true;
  const Value next = reader->output();
  return !next.as<op::Map>() && !next.as<op::Normalize>() && !next.as<op::Softmax>() && !next.as<op::Reduce>() &&
         !next.as<op::Quantize>();
}

}  // namespace

HalfChoices::HalfChoices(const Graph& graph, DataType half, const LayerSettings& known)
    : half_(half),
      known_(known),
      uses_(graph.uses()),
      constants_(constant_values(graph)),
      coordinates_(coordinates_in(graph)),
      sensitive_(values_feeding(graph, is_sensitive)),
      large_(graph),
      rounded_(graph),
      stored_half_(graph),
      bounds_(magnitude_bounds(graph)),
      choices_(graph.nodes().size()) {
  for (const Node& node : graph.nodes()) {
    if (!has_float32_result(node)) continue;
    const Value value = node.output();
    if (may_be_large(value)) large_.insert(value);
    if (is_heavy(node)) choices_[node.id] = choose_for_heavy(value);
  }
  sensitive_ = values_feeding(
      graph, [&](const Node& node, int input) { return is_sensitive(node, input) || !of(node).reason.empty(); });
  for (const Node& node : graph.nodes()) {
    if (has_float32_result(node)) choose_storage(node);
  }
}

bool HalfChoices::takes_half(const Node& node, size_t input) const {
  const Value value = node.inputs[input];
  if (const auto* recurrent = std::get_if<op::Recurrent>(&node.op)) {
    if (input != 1) return input == 0 && stores_half(value);
    // Half weights round the hidden state too, which only a ReLU leaves without a bound.
    const double amax = constant_amax(value).value_or(HUGE_VAL);
    return recurrent->cell != op::Recurrent::Cell::relu && may_round(node.output()) && !is_too_large(amax) &&
           !is_too_small(amax);
  }
  if (of(node).mode == Mode::fp32) return false;
  if (std::holds_alternative<op::CachedAttention>(node.op)) return input <= op::CachedAttention::values;
  if (!std::holds_alternative<op::Attention>(node.op) || input < 3) return true;
  return stores_half(value) || constant_amax(value).value_or(HUGE_VAL) <= largest_attention_bias;
}

bool HalfChoices::needs_check(Value value) const {
  constexpr double room_for_rounding = 2;
  if (half_ != DataType::float16) return false;
  // A constant is rounded only if it fits.
  return !constant_amax(value) && is_too_large(room_for_rounding * bounds_[value.id()]);
}

bool HalfChoices::is_named(const Node& node) const {
  return std::ranges::any_of(node.origin.nodes(), [&](const auto& label) { return known_.fp32_nodes.contains(label); });
}

bool HalfChoices::is_too_large(double amax) const {
  return amax > (half_ == DataType::float16 ? largest_half : largest_bfloat16);
}

bool HalfChoices::is_too_small(double amax) const {
  return half_ == DataType::float16 && amax > 0 && amax < smallest_amax;
}

std::optional<double> HalfChoices::constant_amax(Value value) const {
  const Value source = before_movement(value);
  const bool is_known = source.as<op::Constant>() && source.element() == DataType::float32;
  return is_known ? std::optional(bounds_[value.id()]) : std::nullopt;
}

bool HalfChoices::may_be_large(Value value) const {
  if (const std::optional<double> amax = constant_amax(value)) return is_too_large(*amax);
  const auto is_large = [&](Value input) { return large_.contains(input); };
  const Values& inputs = value.node().inputs;
  if (value.as<op::Attention>() || value.as<op::CachedAttention>()) return false;
  for (const std::string& label : value.node().origin.nodes()) {
    if (is_too_large(range_headroom * range_of(known_.result_ranges, label))) return true;
  }
  if (const Epilogue* epilogue = epilogue_in(value.node().op))
    return epilogue->has_residual() && is_large(inputs.back());
  const auto* map = value.as<op::Map>();
  if (map == nullptr) return std::ranges::any_of(moved_inputs(value), is_large);
  switch (map->function) {
    case Function::neg:
    case Function::add:
    case Function::sub:
    case Function::mul:
    case Function::select: return std::ranges::any_of(inputs, is_large);
    // An exporter writes the largest float for a bound that is absent.
    case Function::min:
    case Function::max:
      return std::ranges::any_of(inputs, [&](Value input) { return is_large(input) && !constants_.contains(input); });
    default: return false;
  }
}

HalfChoices::Choice HalfChoices::choose_for_heavy(Value value) const {
  const std::optional<Contraction> layer = Contraction::of(value);
  const bool has_residual = layer && layer->residual;
  const bool has_tiny_k = value.as<op::MatMul>() && proves_at_most(value.input(0).shape().back(), largest_tiny_k);
  if (is_named(value.node())) return {Mode::fp32, "it was named in float_layers, or kept to limit the error", true};
  if (coordinates_.contains(value) && !has_residual) return {Mode::fp32, "it makes coordinates or integers", true};
  if (has_tiny_k && sensitive_.contains(value)) return {Mode::fp32, "it makes angles or coordinates", true};
  if (known_.avoids_half) return {Mode::fp32, "a run overflowed float16"};
  if (std::string obstacle = range_obstacle(value); !obstacle.empty()) return {Mode::fp32, std::move(obstacle)};
  const bool ends_in_fp32 =
      large_.contains(value) || coordinates_.contains(value) || (layer && rounds_onto_limit(value));
  return {layer && ends_in_fp32 ? Mode::half_sums : Mode::half};
}

/// Why the operands or the result of a heavy node do not fit; empty if nothing says so.
std::string HalfChoices::range_obstacle(Value value) const {
  const auto with_amax = [](std::string_view what, double amax) {
    return fmt::format("{} has an amax of {:.2g}", what, amax);
  };
  const std::optional<Contraction> layer = Contraction::of(value);
  for (const Value operand : std::span(value.node().inputs).first(layer ? 2 : 3)) {
    const double amax = constant_amax(operand).value_or(0);
    if (is_too_large(amax) || is_too_small(amax)) return with_amax("a constant operand", amax);
    if (!layer && large_.contains(operand)) return "an input is too large";
  }
  if (!layer) return {};
  if (layer->bias) {
    // A tiny bias matters where it keeps a divisor or a logarithm's argument from 0.
    const bool vanishes = sensitive_.contains(value) && is_too_small(constant_amax(layer->bias).value_or(0));
    if (vanishes || large_.contains(layer->bias) || has_infinity(layer->bias)) return "its bias does not fit";
  }
  const std::span<const std::string> labels = value.node().origin.nodes();
  if (labels.empty()) return {};
  const double input = range_of(known_.input_ranges, labels.front());
  if (is_too_large(range_headroom * input) || is_too_small(input)) return with_amax("as measured, its input", input);
  // With a residual, the later nodes of the layer hold more than the layer's own result.
  for (const std::string& label : layer->residual ? labels.first(1) : labels) {
    const double result = range_of(known_.result_ranges, label);
    if (is_too_large(range_headroom * result)) return with_amax("as measured, its result", result);
  }
  const double result = range_of(known_.result_ranges, labels.back());
  return is_too_small(result) ? with_amax("as measured, its result", result) : "";
}

/// Whether 16 bits would round a layer's result onto the limit that its activation keeps it from, such as the 1 in
/// `log(1 - p)`.
bool HalfChoices::rounds_onto_limit(Value layer) const {
  const Activation& activation = epilogue_in(layer.node().op)->activation;
  const auto is_exact = [&](float bound) { return Scalar(bound).as(half_).real() == bound; };
  const bool nears_limit =
      activation.kind == Activation::Kind::sigmoid || activation.kind == Activation::Kind::tanh ||
      (activation.kind == Activation::Kind::clip && !(is_exact(activation.alpha) && is_exact(activation.beta)));
  return nears_limit && sensitive_.contains(layer);
}

/// Whether a node that only picks elements does so in 16 bits.
bool HalfChoices::moves_half(Value value) const {
  const Values sources = moved_inputs(value);
  const auto is_half = [&](Value source) { return stores_half(source); };
  if (const auto* reindex = value.as<op::Reindex>(); reindex != nullptr && !reindex->guards.empty()) {
    if (reindex->fill.as(half_).real() != reindex->fill.real()) return false;
  }
  if (sources.empty() || std::ranges::all_of(sources, is_half)) return !sources.empty();
  if (!may_round(value)) return false;
  if (value.as<op::Gather>()) {
    const Value table = sources[0];
    return constants_.contains(table) && product(table.shape()).offset() >= smallest_embedding_table &&
           !is_too_small(constant_amax(table).value_or(0));
  }
  const auto is_inexact = [&](Value part) { return rounded_.contains(part) || constants_.contains(part); };
  return std::ranges::any_of(sources, is_half) && std::ranges::all_of(sources, is_inexact);
}

bool HalfChoices::may_round(Value value) const {
  return !known_.avoids_half && !large_.contains(value) && !sensitive_.contains(value) &&
         !coordinates_.contains(value) && !is_named(value.node());
}

void HalfChoices::choose_storage(const Node& node) {
  const Value value = node.output();
  Mode& mode = choices_[node.id].mode;
  if (!is_heavy(node) && moves_half(value)) mode = Mode::half;
  const bool reads_rounded = std::ranges::any_of(node.inputs, [&](Value input) { return rounded_.contains(input); });
  if (mode != Mode::fp32 || reads_rounded || value.as<op::Dequantize>()) rounded_.insert(value);
  const bool goes_back =
      rounded_.contains(value) && !is_heavy(node) && may_round(value) && is_likely_stored(value, uses_);
  if (!uses_.is_output(value) && (mode == Mode::half || goes_back)) stored_half_.insert(value);
}

}  // namespace ingot::passes
