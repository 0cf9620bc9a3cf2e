#include "passes/match.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/data_type.h"
#include "graph/indexing.h"

namespace ingot::passes {

bool is_kernel_float(DataType type) {
  return type == DataType::float32 || is_half(type);
}

std::optional<double> uniform_number(Value value) {
  const std::optional<Scalar> scalar = uniform_value(value);
  return scalar ? std::optional(scalar->real()) : std::nullopt;
}

const Tensor* stored_floats(Value value) {
  const auto* constant = value.as<op::Constant>();
  return constant != nullptr && value.element() == DataType::float32 ? &constant->value : nullptr;
}

bool is_near(double got, double want, DataType type) {
  const double tolerance = type == DataType::bfloat16 ? 1e-2 : type == DataType::float16 ? 2e-3 : 2e-5;
  return std::abs(got - want) <= tolerance * std::abs(want);
}

std::optional<WithNumber> with_number(Value value, Function function) {
  if (!value.is(function)) return std::nullopt;
  for (const int side : {1, 0}) {
    if (const auto number = uniform_number(value.input(side))) return WithNumber{value.input(1 - side), *number};
  }
  return std::nullopt;
}

std::optional<WithNumber> as_scaled(Value value) {
  if (!is_float(value.element())) return std::nullopt;
  std::optional<WithNumber> scaled = with_number(value, Function::mul);
  if (value.is(Function::div)) {
    if (const auto divisor = uniform_number(value.input(1))) scaled = WithNumber{value.input(0), 1 / *divisor};
  }
  return scaled && std::isfinite(scaled->number) ? scaled : std::nullopt;
}

std::optional<Clamp> as_clamp(Value value) {
  Clamp clamp = {value, -INFINITY, INFINITY};
  for (int step = 0; step < 2; ++step) {
    if (clamp.argument.is(Function::relu)) {
      clamp = {clamp.argument.input(0), 0, clamp.high};
    } else if (const auto low = with_number(clamp.argument, Function::max)) {
      clamp = {low->value, low->number, clamp.high};
    } else if (const auto high = with_number(clamp.argument, Function::min)) {
      clamp = {high->value, clamp.low, high->number};
    }
  }
  const bool is_bounded = std::isfinite(clamp.low) && std::isfinite(clamp.high) && clamp.low <= clamp.high;
  return is_bounded ? std::optional(clamp) : std::nullopt;
}

Values homogeneous_inputs(Value value) {
  using enum Function;
  const Values& inputs = value.node().inputs;
  if (const auto* reindex = value.as<op::Reindex>()) {
    const double fill = reindex->guards.empty() ? 0 : reindex->fill.real();
    return fill == 0 || std::isinf(fill) ? inputs : Values{};
  }
  if (const auto* reduce = value.as<op::Reduce>()) return reduce->reduction == Reduction::product ? Values{} : inputs;
  if (const std::optional<WithNumber> scaled = as_scaled(value)) return {scaled->value};
  const bool commutes_with_scaling = std::ranges::any_of(std::array{relu, abs, neg, add, sub, min, max},
                                                         [&](Function function) { return value.is(function); });
  return commutes_with_scaling || value.as<op::Concat>() ? inputs : Values{};
}

bool is_homogeneous(const Activation& activation) {
  using enum Activation::Kind;
  return activation.kind == none || activation.kind == relu || activation.kind == leaky_relu;
}

Value before_movement(Value value) {
  return value.as<op::Reindex>() ? value.input(0) : value;
}

Value before_reshape(Value value) {
  return is_reshape(value) ? value.input(0) : value;
}

ElementRef ElementRef::of(Value value) {
  return {value, identity_position(value.shape())};
}

ElementRef ElementRef::reshaped(Value value, const Dims& shape) {
  if (value.shape() == shape || product(shape) == 0) return of(value);
  return {value, reshape_source(value.shape(), shape)};
}

ElementRef ElementRef::at_source() const {
  ElementRef element = *this;
  while (const op::Reindex* reindex = as_unguarded(element.value)) {
    Position source = at_position(reindex->source, element.position);
    if (atom_count(source, most_composed_atoms) > most_composed_atoms) break;
    element = {element.value.input(0), std::move(source)};
  }
  return element;
}

bool ElementRef::varies_along(int axis) const {
  return std::ranges::any_of(position, [&](const Expr& coordinate) { return uses_index(coordinate, axis); });
}

ElementRef gathered_element(Value data, const Position& source, size_t count) {
  ElementRef direct = ElementRef{data, source}.at_source();
  for (int id = 0; id < count; ++id) {
    if (datum_extent(direct.position, id) != datum_extent(source, id)) return {data, source};
  }
  return direct;
}

void for_each_division(const Expr& e, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : e.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->is_variable()) continue;
      if (atom->kind == Atom::Kind::floor_div || atom->kind == Atom::Kind::mod) visit(*atom);
      for_each_division(atom->left, visit);
      for_each_division(atom->right, visit);
    }
  }
}

}  // namespace ingot::passes
