#include "passes/recognize/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "passes/match.h"

namespace ingot::passes {
namespace {

using Kind = Activation::Kind;

constexpr size_t most_maps = 16;

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

constexpr Cubic identity = {0, 1, 0, 0};
constexpr double gelu_slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

/// `plain(x) + gated(x) * gate`, where the gate is the result of any other function.
struct Formula {
  Cubic plain = {};
  Cubic gated = {};
  Value gate = {};
};

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Formula> multiply(const Formula& a, const Formula& b) {
  if (a.gate && b.gate) return std::nullopt;
  const Formula& with_gate = a.gate ? a : b;
  const Cubic& factor = a.gate ? b.plain : a.plain;
  const std::optional<Cubic> plain = multiply(with_gate.plain, factor);
  const std::optional<Cubic> gated = multiply(with_gate.gated, factor);
  return plain && gated ? std::optional(Formula{*plain, *gated, with_gate.gate}) : std::nullopt;
}

/// `a + sign * b`.
std::optional<Formula> add(Formula a, const Formula& b, double sign) {
  if (a.gate && b.gate && a.gate != b.gate) return std::nullopt;
  if (b.gate) a.gate = b.gate;
  for (size_t i = 0; i < a.plain.size(); ++i) {
    a.plain[i] += sign * b.plain[i];
    a.gated[i] += sign * b.gated[i];
  }
  return a;
}

/// The Maps that are functions of one value alone.
class Functions {
 public:
  Functions(Value x, const Uses& uses) : x_(x), uses_(uses), values_{x}, formulas_{Formula{identity}} {
    for (size_t next = 0; next < values_.size(); ++next) {
      for (const Node* reader : uses.readers(values_[next])) {
        if (values_.size() > most_maps) return;
        if (!std::holds_alternative<op::Map>(reader->op) || index_of(reader->output())) continue;
        if (!std::ranges::all_of(reader->inputs, [&](Value input) { return formula_of(input).has_value(); })) continue;
        formulas_.push_back(expand(reader->output()).value_or(Formula{{}, {1}, reader->output()}));
        values_.push_back(reader->output());
      }
    }
  }

  std::vector<FoundActivation> activations() const {
    std::vector<FoundActivation> found;
    for (size_t index = values_.size() - 1; index > 0; --index) {
      if (const std::optional<Activation> activation = classify(formulas_[index])) {
        found.push_back({*activation, values_[index], is_self_contained(index)});
      }
    }
    return found;
  }

 private:
  std::optional<size_t> index_of(Value value) const {
    const auto found = std::ranges::find(values_, value);
    return found == values_.end() ? std::nullopt : std::optional<size_t>(found - values_.begin());
  }

  std::optional<Formula> formula_of(Value value) const {
    if (const auto index = index_of(value)) return formulas_[*index];
    if (const auto number = uniform_number(value)) return Formula{{*number}};
    return std::nullopt;
  }

  std::optional<Formula> expand(Value value) const {
    if (value.element() != x_.element()) return std::nullopt;
    const auto argument = [&](int number) { return *formula_of(value.input(number)); };
    if (const auto scaled = as_scaled(value)) return multiply(*formula_of(scaled->value), Formula{{scaled->number}});
    if (value.is(Function::mul)) return multiply(argument(0), argument(1));
    if (value.is(Function::add)) return add(argument(0), argument(1), 1);
    if (value.is(Function::sub)) return add(argument(0), argument(1), -1);
    if (value.is(Function::neg)) return add({}, argument(0), -1);
    return std::nullopt;
  }

  bool agree(const Cubic& got, const Cubic& want) const {
    return std::ranges::equal(got, want, [&](double a, double b) { return is_near(a, b, x_.element()); });
  }

  /// `value` as a polynomial in x.
  std::optional<Cubic> cubic_of(Value value) const {
    const std::optional<Formula> formula = formula_of(value);
    return formula && !formula->gate ? std::optional(formula->plain) : std::nullopt;
  }

  bool applies(Value gate, Function function, const Cubic& argument) const {
    const std::optional<Cubic> got = gate.is(function) ? cubic_of(gate.input(0)) : std::nullopt;
    return got && agree(*got, argument);
  }

  /// The slope of a leaky ReLU, written as a select or as a max.
  std::optional<double> leak_of(Value gate) const {
    const auto slope_of = [&](Value value) -> std::optional<double> {
      const Cubic cubic = cubic_of(value).value_or(Cubic{1});
      return cubic == Cubic{0, cubic[1]} ? std::optional(cubic[1]) : std::nullopt;
    };
    if (gate.is(Function::max) && (gate.input(0) == x_ || gate.input(1) == x_)) {
      const std::optional<double> slope = slope_of(gate.input(gate.input(0) == x_ ? 1 : 0));
      return slope && *slope <= 1 ? slope : std::nullopt;
    }
    if (!gate.is(Function::select)) return std::nullopt;
    const Value test = gate.input(0);
    if (!test.is(Function::less) && !test.is(Function::less_equal)) return std::nullopt;
    for (const int side : {0, 1}) {  // x < 0 takes x from the last input, 0 < x from the middle one.
      if (test.input(side) == x_ && uniform_number(test.input(1 - side)) == 0 && gate.input(2 - side) == x_) {
        return slope_of(gate.input(1 + side));
      }
    }
    return std::nullopt;
  }

  std::optional<Activation> classify_gate(Value gate) const {
    constexpr std::array<std::pair<Function, Kind>, 5> named = {{{Function::relu, Kind::relu},
                                                                 {Function::sigmoid, Kind::sigmoid},
                                                                 {Function::tanh, Kind::tanh},
                                                                 {Function::gelu, Kind::gelu},
                                                                 {Function::gelu_tanh, Kind::gelu_tanh}}};
    for (const auto& [function, kind] : named) {
      if (gate.is(function) && gate.input(0) == x_) return Activation{kind};
    }
    if (const auto clamp = as_clamp(gate); clamp && clamp->argument == x_) {
      return Activation{Kind::clip, static_cast<float>(clamp->low), static_cast<float>(clamp->high)};
    }
    if (const auto slope = leak_of(gate)) return Activation{Kind::leaky_relu, static_cast<float>(*slope)};
    return std::nullopt;
  }

  /// Whether `scale * gate` is clamp(x / 6 + 1 / 2, 0, 1).
  bool is_hard_sigmoid(Value gate, double scale) const {
    const std::optional<Clamp> clamp = as_clamp(gate);
    const std::optional<Cubic> line = clamp ? cubic_of(clamp->argument) : std::nullopt;
    return line && clamp->low == 0 && is_near(clamp->high * scale, 1, x_.element()) &&
           agree(*line, {0.5 / scale, 1 / (6 * scale)});
  }

  std::optional<Activation> classify(const Formula& formula) const {
    const auto& [plain, gated, gate] = formula;
    if (!gate || gate.element() != x_.element()) return std::nullopt;
    if (plain == Cubic{} && gated == Cubic{1}) return classify_gate(gate);
    if (agree(plain, {0, 0.5}) && agree(gated, {0, 0.5})) {
      if (applies(gate, Function::erf, {0, 1 / std::numbers::sqrt2})) return Activation{Kind::gelu};
      if (applies(gate, Function::tanh, {0, gelu_slope, 0, gelu_slope * 0.044715})) return Activation{Kind::gelu_tanh};
    }
    if (plain != Cubic{} || gated != Cubic{0, gated[1]}) return std::nullopt;
    if (gated == identity && applies(gate, Function::sigmoid, identity)) return Activation{Kind::silu};
    if (is_hard_sigmoid(gate, gated[1])) return Activation{Kind::hard_swish};
    return std::nullopt;
  }

  bool is_self_contained(size_t result) const {
    std::vector<const Node*> inside = {&values_[result].node()};
    const auto is_inside = [&](const Node* node) { return std::ranges::find(inside, node) != inside.end(); };
    for (size_t index = result; index-- > 0;) {
      const auto readers = uses_.readers(values_[index]);
      if (std::ranges::none_of(readers, is_inside)) continue;
      if (uses_.is_output(values_[index]) || !std::ranges::all_of(readers, is_inside)) return false;
      inside.push_back(&values_[index].node());
    }
    return true;
  }

  Value x_;
  const Uses& uses_;
  Values values_;  // Each follows its inputs.
  std::vector<Formula> formulas_;
};

}  // namespace

std::vector<FoundActivation> find_activations(Value x, const Uses& uses) {
  return is_kernel_float(x.element()) ? Functions(x, uses).activations() : std::vector<FoundActivation>();
}

}  // namespace ingot::passes
