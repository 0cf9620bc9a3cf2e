#include "passes/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/measures.h"

namespace ingot::passes {
namespace {

constexpr double unbounded = 1e100;
constexpr double largest_float32 = std::numeric_limits<float>::max();
/// Models multiply by it to make pixels of fractions.
constexpr double largest_pixel = 256;
/// Of a value whose variance is 1.
constexpr double standardized_magnitude = 16;

double finite_magnitude(double number) {
  return std::isfinite(number) ? std::abs(number) : 0;
}

/// The float32 constant that `value` is, or is a movement of.
const Tensor* stored_floats(Value value) {
  const auto* constant = before_movement(value).as<op::Constant>();
  return constant != nullptr && value.element() == DataType::float32 ? &constant->value : nullptr;
}

/// The Iota that `value` holds as floats.
const op::Iota* counted(Value value) {
  const Value source = before_movement(value);
  return source.is(Function::cast) ? source.input(0).as<op::Iota>() : nullptr;
}

double terms_in_sum(Value x, const Axes& axes) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(x.shape()[axis].range().max);
  return count;
}

/// How many times its input a layer's result is. Signed weights, of which the largest is given, are trusted to keep it
/// ordinary unless they would take it out of float16 altogether.
double gain_of(const Product& layer, double largest_weight) {
  constexpr double most_trusted = largest_float16 / ordinary_magnitude;
  const Tensor* weights = stored_floats(layer.weights);
  if (weights == nullptr || !suits_float16(largest_weight) || !static_shape(layer.weights.shape())) return 1;
  Axes summed(layer.conv() ? layer.weights.rank() - 1 : 1);
  std::iota(summed.begin(), summed.end(), layer.conv() ? 1 : layer.depth_axis());
  const double terms = terms_in_sum(layer.weights, summed);
  if (!has_negative_element(*weights)) return moments_of(*weights).mean * terms;
  if (largest_weight * std::sqrt(terms) <= most_trusted) return 1;
  const double gain = moments_of(*weights).root_mean_square * std::sqrt(terms);
  return gain > most_trusted ? gain : 1;
}

/// One moderate scale is there to bring small values to an ordinary size, as in a batch normalisation.
double magnitude_of_scaled(double value, double scale) {
  return std::max(value, scale) <= ordinary_magnitude ? std::min(value * scale, largest_float16) : value * scale;
}

/// A divisor that is computed is nearly always a measure of the dividend, but it can undo no more than its own size.
double magnitude_of_quotient(double dividend, double divisor) {
  return std::max(std::min(dividend, ordinary_magnitude), dividend / std::max(divisor, 1.0));
}

/// Of the results of an If or a Loop, by the subgraphs that give them.
std::vector<double> magnitudes_from_subgraphs(const Node& node) {
  std::vector<double> results(node.outputs.size(), ordinary_magnitude);
  const auto take_in = [&](const Graph& subgraph, size_t first_output) {
    const Magnitudes inside(subgraph);
    for (size_t slot = 0; slot < results.size(); ++slot) {
      results[slot] = std::max(results[slot], inside[subgraph.outputs()[first_output + slot].value]);
    }
  };
  if (const auto* branch = std::get_if<op::If>(&node.op)) {
    take_in(*branch->then_branch, 0);
    take_in(*branch->else_branch, 0);
  } else {
    take_in(*std::get<op::Loop>(node.op).body, 1);
  }
  return results;
}

}  // namespace

bool suits_float16(double magnitude) {
  // Below the lower limit, most elements would be subnormal.
  return magnitude == 0 || (magnitude >= 0x1p-12 && magnitude <= largest_float16);
}

Magnitudes::Magnitudes(const Graph& graph) : kinship_(graph), estimates_(graph.value_count()) {
  for (const Node& node : graph.nodes()) {
    if (node.outputs.empty()) continue;
    if (node.output().as<op::If>() || node.output().as<op::Loop>()) {
      int id = node.first_value_id;
      for (const double inside : magnitudes_from_subgraphs(node)) {
        estimates_[id++].magnitude = std::max(inside, largest_input(node.output()));
      }
      continue;
    }
    Estimate& first = estimates_[node.output().id()];
    first = estimate(node.output());
    first.magnitude = node.output().element() == DataType::boolean ? 1 : std::min(first.magnitude, unbounded);
  }
}

double Magnitudes::largest_input(Value value) const {
  double largest = 0;
  for (const Value input : value.node().inputs) {
    if (is_float(input.element())) largest = std::max(largest, (*this)[input]);
  }
  return largest;
}

Magnitudes::Estimate Magnitudes::estimate(Value value) const {
  if (const auto* constant = value.as<op::Constant>()) {
    return {value.element() == DataType::float32 ? largest_element(constant->value) : ordinary_magnitude, true};
  }
  if (value.as<op::Map>()) return estimate_map(value);
  if (is_heavy(value.node())) return {estimate_heavy(value)};
  if (value.as<op::Quantize>() || value.as<op::Dequantize>()) return {};
  if (value.as<op::Softmax>()) return {1};
  if (value.as<op::Normalize>()) return {standardized_magnitude};
  if (const auto* reindex = value.as<op::Reindex>()) {
    Estimate moved = estimates_[value.input(0).id()];
    if (!reindex->guards.empty()) moved.magnitude = std::max(moved.magnitude, finite_magnitude(reindex->fill.real()));
    return moved;
  }
  const auto accumulated = [&](Reduction reduction, const Axes& axes) -> Estimate {
    if (reduction == Reduction::product) return {unbounded};
    const double largest = largest_input(value);
    return {reduction == Reduction::sum ? largest * terms_in_sum(value.input(0), axes) : largest};
  };
  if (const auto* reduce = value.as<op::Reduce>()) return accumulated(reduce->reduction, reduce->axes);
  if (const auto* scan = value.as<op::Scan>()) return accumulated(scan->reduction, {scan->axis});
  if (value.node().inputs.empty() || value.as<op::Plugin>()) return {};
  return {largest_input(value)};
}

Magnitudes::Estimate Magnitudes::estimate_product(Value a, Value b) const {
  const Estimate& left = estimates_[a.id()];
  const Estimate& right = estimates_[b.id()];
  const double product = left.magnitude * right.magnitude;
  const double larger = std::max(left.magnitude, right.magnitude);
  if (left.is_constant || right.is_constant) {
    const double scale = (left.is_constant ? left : right).magnitude;
    const double divisor = scale == 0 ? 0 : std::max(left.divisor, right.divisor) / scale;
    const bool is_extreme = (uniform_number(a) || uniform_number(b)) && scale > largest_pixel;
    return {is_extreme ? product : magnitude_of_scaled(left.magnitude, right.magnitude), false, divisor};
  }
  if (left.divisor > 0) return {magnitude_of_quotient(right.magnitude, left.divisor)};
  if (right.divisor > 0) return {magnitude_of_quotient(left.magnitude, right.divisor)};
  // Two activations, as in a gated layer, seldom peak together. Kin do.
  const bool is_square = kinship_.are_kin(a, b);
  return {larger > largest_float16 || is_square ? product : std::min(product, std::max(larger, ordinary_magnitude))};
}

Magnitudes::Estimate Magnitudes::estimate_quotient(Value dividend, Value divisor) const {
  const Estimate& above = estimates_[dividend.id()];
  if (const Tensor* floats = stored_floats(divisor)) {
    return {magnitude_of_scaled(above.magnitude, 1 / smallest_element(*floats))};
  }
  if (above.is_constant) return {ordinary_magnitude, false, (*this)[divisor] / std::max(above.magnitude, 1.0)};
  const op::Iota* part = counted(dividend);
  const op::Iota* whole = counted(divisor);
  if (part && whole && proves_non_negative(part->value) && proves_at_most(part->value, whole->value)) return {1};
  if (const double factor = estimates_[divisor.id()].divisor; factor > 0) return {above.magnitude * factor};
  const Value total = before_movement(dividend);
  const double quotient = magnitude_of_quotient(above.magnitude, (*this)[divisor]);
  if (!total.as<op::Reduce>() && !total.as<op::Scan>()) return {quotient};
  // A mean, which is no larger than its terms.
  return {kinship_.are_kin(dividend, divisor) ? std::min(quotient, largest_input(total)) : largest_input(total)};
}

Magnitudes::Estimate Magnitudes::estimate_map(Value value) const {
  const Estimate& first = estimates_[value.input(0).id()];
  const double largest = largest_input(value);
  switch (value.as<op::Map>()->function) {
    case Function::mul: return estimate_product(value.input(0), value.input(1));
    case Function::div:
      if (const auto scaled = as_scaled(value)) return {first.magnitude * std::abs(scaled->number)};
      return estimate_quotient(value.input(0), value.input(1));
    case Function::sub: {
      const bool is_fraction = value.input(1).is(Function::floor) && value.input(1).input(0) == value.input(0);
      return {is_fraction ? 1 : largest};
    }
    case Function::rsqrt: return {ordinary_magnitude, false, std::sqrt(largest)};
    case Function::sqrt: return {std::sqrt(largest)};
    case Function::exp:
    case Function::expm1:
    case Function::sinh:
    case Function::cosh: return {std::exp(largest)};
    case Function::pow: {
      const std::optional<double> exponent = uniform_number(value.input(1));
      return {exponent ? std::pow(first.magnitude, std::abs(*exponent)) : unbounded};
    }
    case Function::sigmoid:
    case Function::sign:
    case Function::cos: return {1};
    case Function::sin:
    case Function::tanh:
    case Function::erf: return {std::min(largest, 1.0)};
    case Function::log:
    case Function::log1p:
    case Function::bitcast: return {};
    case Function::cast:
      if (const op::Iota* iota = counted(value); iota != nullptr && iota->value.range().min >= 0) {
        return {std::min(static_cast<double>(iota->value.range().max), ordinary_magnitude)};
      }
      return {std::max(first.magnitude, is_integer(value.input(0).element()) ? ordinary_magnitude : 0)};
    case Function::min:
    case Function::max:
    case Function::select: {
      if (const auto clamp = as_clamp(value)) return {std::max(std::abs(clamp->low), std::abs(clamp->high))};
      // Beside an ordinary activation, as in ELU, an exponential is chosen only while it is tame.
      const auto is_ordinary = [&](Value input) {
        return is_float(input.element()) && !estimates_[input.id()].is_constant && (*this)[input] <= ordinary_magnitude;
      };
      const bool may_tame = value.is(Function::min) || (value.is(Function::select) && largest > largest_float32);
      const bool is_tame = may_tame && std::ranges::any_of(value.node().inputs, is_ordinary);
      return {is_tame ? std::min(largest, ordinary_magnitude) : largest};
    }
    default: return {largest};
  }
}

double Magnitudes::estimate_heavy(Value value) const {
  // A layer is taken to give an ordinary result, unless an operand is far from ordinary.
  const auto excess = [&](Value operand) {
    const double usual = estimates_[operand.id()].is_constant ? 1 : ordinary_magnitude;
    return suits_float16((*this)[operand]) ? 1 : (*this)[operand] / usual;
  };
  std::optional<Product> product = Product::of(value);
  if (!product) return ordinary_magnitude * excess(value.input(2));
  double magnitude = ordinary_magnitude;
  if (product->scales) {
    magnitude *= std::max(1.0, (*this)[product->scales]);
  } else if (kinship_.are_kin(product->x, product->weights)) {
    // The diagonal holds sums of squares.
    const double square = (*this)[product->x] * (*this)[product->weights];
    magnitude = square * terms_in_sum(product->x, {product->x.rank() - 1});
  } else {
    magnitude *= excess(product->x) * excess(product->weights);
    const double gain = gain_of(*product, (*this)[product->weights]);
    if (gain > 1) magnitude = std::max(magnitude, (*this)[product->x] * gain);
  }
  if (product->bias) magnitude = std::max(magnitude, (*this)[product->bias]);
  const Activation::Kind activation = product->epilogue().activation.kind;
  if (activation == Activation::Kind::sigmoid || activation == Activation::Kind::tanh) magnitude = 1;
  return product->residual ? std::max(magnitude, (*this)[product->residual]) : magnitude;
}

}  // namespace ingot::passes
