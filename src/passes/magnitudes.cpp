#include "passes/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

constexpr double unbounded = 1e100;
/// Of most elements of an ordinary value, which is what a sum of many goes by.
constexpr double typical_magnitude = 16;
/// Of a value whose variance is 1.
constexpr double standardized_magnitude = 16;

double finite_magnitude(double number) {
  return std::isfinite(number) ? std::abs(number) : 0;
}

double largest_element(const Tensor& tensor) {
  if (tensor.type() != DataType::float32) return tensor.type() == DataType::boolean ? 1 : ordinary_magnitude;
  float largest = 0;
  for (const float element : std::span(tensor.data<float>(), tensor.element_count())) {
    const float magnitude = std::abs(element);
    if (magnitude > largest && magnitude <= std::numeric_limits<float>::max()) largest = magnitude;
  }
  return largest;
}

double terms_in_sum(Value x, const Axes& axes) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(x.shape()[axis].range().max);
  return count;
}

double magnitude_of_sum(double largest, double terms) {
  const double term = largest > ordinary_magnitude ? largest : std::min(largest, typical_magnitude);
  return std::max(largest, term * terms);
}

}  // namespace

bool suits_float16(double magnitude) {
  // Below the lower limit, most elements would be subnormal.
  return magnitude == 0 || (magnitude >= 0x1p-12 && magnitude <= largest_float16);
}

Magnitudes::Magnitudes(const Graph& graph) : kinship_(graph), estimates_(graph.value_count()) {
  for (const Node& node : graph.nodes()) {
    if (node.outputs.empty()) continue;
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
  if (const auto* constant = value.as<op::Constant>()) return {largest_element(constant->value), true};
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
    return {reduction == Reduction::sum ? magnitude_of_sum(largest, terms_in_sum(value.input(0), axes)) : largest};
  };
  if (const auto* reduce = value.as<op::Reduce>()) return accumulated(reduce->reduction, reduce->axes);
  if (const auto* scan = value.as<op::Scan>()) return accumulated(scan->reduction, {scan->axis});
  if (value.node().inputs.empty() || value.as<op::If>() || value.as<op::Loop>() || value.as<op::Plugin>()) return {};
  return {largest_input(value)};
}

Magnitudes::Estimate Magnitudes::estimate_product(Value a, Value b) const {
  const Estimate& left = estimates_[a.id()];
  const Estimate& right = estimates_[b.id()];
  const double product = left.magnitude * right.magnitude;
  const double larger = std::max(left.magnitude, right.magnitude);
  if (left.is_constant || right.is_constant) {
    // One moderate scale is there to bring small values to an ordinary size, as in a batch normalisation.
    const bool is_usual = larger <= ordinary_magnitude;
    return {is_usual ? std::min(product, largest_float16) : product, false, left.is_reciprocal || right.is_reciprocal};
  }
  if (left.is_reciprocal || right.is_reciprocal) return {std::min(product, ordinary_magnitude)};
  // Two activations, as in a gated layer, seldom peak together. Kin do.
  const bool is_square = kinship_.are_kin(a, b);
  return {larger > largest_float16 || is_square ? product : std::min(product, std::max(larger, ordinary_magnitude))};
}

Magnitudes::Estimate Magnitudes::estimate_map(Value value) const {
  const Estimate& first = estimates_[value.input(0).id()];
  const double largest = largest_input(value);
  switch (value.as<op::Map>()->function) {
    case Function::mul: return estimate_product(value.input(0), value.input(1));
    case Function::div:
      if (const auto scaled = as_scaled(value)) return {first.magnitude * std::abs(scaled->number)};
      // A divisor that is computed is nearly always a measure of the dividend.
      return {first.is_constant ? ordinary_magnitude : std::min(first.magnitude, ordinary_magnitude), false,
              first.is_constant};
    case Function::rsqrt: return {ordinary_magnitude, false, true};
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
    case Function::cast: return {is_integer(value.input(0).element()) ? ordinary_magnitude : first.magnitude};
    case Function::min:
    case Function::max:
    case Function::select: {
      if (const auto clamp = as_clamp(value)) return {std::max(std::abs(clamp->low), std::abs(clamp->high))};
      // Where an ordinary activation is a choice, as in ELU, the other is taken only while it is tame.
      const auto is_ordinary = [&](Value input) {
        return is_float(input.element()) && !estimates_[input.id()].is_constant && (*this)[input] <= ordinary_magnitude;
      };
      const auto is_huge_constant = [&](Value input) {
        return value.is(Function::select) && estimates_[input.id()].is_constant && (*this)[input] > ordinary_magnitude;
      };
      const Values& inputs = value.node().inputs;
      const bool is_tame = std::ranges::any_of(inputs, is_ordinary) && std::ranges::none_of(inputs, is_huge_constant);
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
  } else if (value.as<op::MatMul>() && kinship_.are_kin(product->x, product->weights)) {
    // The diagonal holds sums of squares.
    const double square = (*this)[product->x] * (*this)[product->weights];
    magnitude = magnitude_of_sum(square, terms_in_sum(product->x, {product->x.rank() - 1}));
  } else {
    magnitude *= excess(product->x) * excess(product->weights);
  }
  if (product->bias) magnitude = std::max(magnitude, (*this)[product->bias]);
  const Activation::Kind activation = product->epilogue().activation.kind;
  if (activation == Activation::Kind::sigmoid || activation == Activation::Kind::tanh) magnitude = 1;
  return product->residual ? std::max(magnitude, (*this)[product->residual]) : magnitude;
}

}  // namespace ingot::passes
