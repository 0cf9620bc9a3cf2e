// Division and remainder, and the sums in which they cancel. This is what makes chains of reshapes collapse.

#include <algorithm>
#include <numeric>

#include "expr/polynomial.h"

namespace ingot {
namespace {

using polynomial::add;
using polynomial::contains;
using polynomial::Division;
using polynomial::Factor;
using polynomial::floor_quotient;
using Kind = Atom::Kind;

bool is_digit(const Expr& e, const Expr& base) {
  return proves_non_negative(e) && proves_less(e, base);
}

/// `a = quotient * b + remainder`, with the smallest remainder that can be found, non-negative where possible.
Division split_multiples(const Expr& a, const Expr& b) {
  Division parts = polynomial::divide(a, b);
  constexpr int64_t modest = int64_t{1} << 24;
  const int64_t least = parts.remainder.range().min;
  if (b.is_constant() && least > -modest && least < modest && (least >= 0 || !proves_non_negative(parts.remainder))) {
    const int64_t shift = floor_quotient(least, b.offset());
    parts = {add(parts.quotient, shift), add(parts.remainder, b, -shift)};
  }
  return parts;
}

/// Divisors of `b` that also divide a term of `a`.
std::vector<Expr> common_divisors(const Expr& a, const Expr& b) {
  const int64_t content = known_divisor(b);
  const Expr primitive = *exact_quotient(b, content);
  std::vector<Expr> divisors;
  const auto offer = [&](const Expr& divisor) {
    if (divisor != 1 && divisor != b && std::ranges::count(divisors, divisor) == 0) divisors.push_back(divisor);
  };
  for (const Term& term : a.terms()) {
    const int64_t number = std::gcd(content, term.coefficient % content);
    Expr shared = number;
    for (const Factor& factor : term.factors) {
      const Expr larger = shared * polynomial::from_factor(factor);
      if (factor->range.min >= 0 && exact_quotient(b, larger)) shared = larger;
    }
    offer(shared);
    offer(primitive * number);
    offer(number);
  }
  return divisors;
}

/// `a = unit * high + low` with `0 <= low < unit`, and `b = unit * base`.
struct Digits {
  Expr unit;
  Expr high;
  Expr low;
  Expr base;
};

std::optional<Digits> split_low_digit(const Expr& a, const Expr& b) {
  for (const Expr& unit : common_divisors(a, b)) {
    const auto [high, low] = split_multiples(a, unit);
    if (high.is_constant() || !is_digit(low, unit)) continue;
    if (const std::optional<Expr> base = exact_quotient(b, unit)) return Digits{unit, high, low, *base};
  }
  return std::nullopt;
}

Range quotient_range(Range a, Range b) {
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max<int64_t>(b.max, 1);
  const Range none;
  Range range = {a.min == none.min ? none.min : floor_quotient(a.min, a.min < 0 ? least : most),
                 a.max == none.max ? none.max : floor_quotient(a.max, a.max < 0 ? most : least)};
  if (b.min <= 0) range = {std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)};
  return range;
}

/// `floor_div`, for an `a` that holds no multiple of `b`.
Expr divide_remainder(const Expr& a, const Expr& b) {
  const Range range = quotient_range(a.range(), b.range());
  if (range.min == range.max) return range.min;
  if (is_digit(a, b)) return 0;
  const Expr variable_part = add(a, a.offset(), -1);
  if (const Atom* inner = variable_part.as_atom()) {
    if (inner->kind == Kind::floor_div) return floor_div(inner->left + inner->right * a.offset(), inner->right * b);
    if (inner->kind == Kind::mod && a.offset() == 0) {
      if (const std::optional<Expr> base = exact_quotient(inner->right, b))
        return mod(floor_div(inner->left, b), *base);
    }
  }
  if (const std::optional<Digits> digits = split_low_digit(a, b)) return floor_div(digits->high, digits->base);
  return polynomial::from_atom({.kind = Kind::floor_div, .left = a, .right = b, .range = range});
}

/// Within a remainder by `b`, a remainder by a multiple of `b` changes nothing.
std::optional<Expr> without_inner_mod(const Expr& a, const Expr& b) {
  for (const Term& term : a.terms()) {
    const Atom& inner = *term.factors.front();
    if (term.coefficient != 1 || term.factors.size() != 1 || inner.kind != Kind::mod) continue;
    if (exact_quotient(inner.right, b)) return add(a, polynomial::from_term(term), -1) + inner.left;
  }
  return std::nullopt;
}

/// Joins the term `weight * (x % c)` of `sum` with the digit above it: `c * (x / c)`, or `c * (x / c % d)`.
std::optional<Expr> join_digits(const Expr& sum, const Expr& weight, const Factor& low) {
  if (low->quotient.is_constant()) return std::nullopt;
  const Expr rest = add(sum, weight * polynomial::from_factor(low), -1);
  const Expr step = weight * low->right;
  if (const Expr above = step * low->quotient; contains(rest, above)) {
    return add(add(rest, above, -1), weight * low->left);
  }
  for (const Term& term : rest.terms()) {
    for (const Factor& high : term.factors) {
      if (high->kind != Kind::mod || !contains(high->left, low->quotient)) continue;
      const Expr above = step * polynomial::from_factor(high);
      if (!contains(rest, above)) continue;
      const Expr whole = add(add(high->left, low->quotient, -1) * low->right, low->left);
      return add(add(rest, above, -1), weight * mod(whole, low->right * high->right));
    }
  }
  return std::nullopt;
}

std::optional<Expr> join_any_digits(const Expr& sum) {
  if (sum.terms().size() < 2) return std::nullopt;
  for (const Term& term : sum.terms()) {
    for (size_t position = 0; position < term.factors.size(); ++position) {
      if (term.factors[position]->kind != Kind::mod) continue;
      const Expr weight = polynomial::from_term(polynomial::without_factor(term, position));
      if (std::optional<Expr> joined = join_digits(sum, weight, term.factors[position])) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  Expr sum = add(a, b);
  if (a.is_constant() || b.is_constant()) return sum;
  // Bounded, since `mod` may split again what was joined.
  for (size_t joins = sum.terms().size(); joins > 0; --joins) {
    std::optional<Expr> joined = join_any_digits(sum);
    if (!joined) break;
    sum = std::move(*joined);
  }
  return sum;
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (b.range().max <= 0) return 0;
  if (b == 1) return a;
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.offset(), b.offset());
  const auto [quotient, remainder] = split_multiples(a, b);
  return add(quotient, divide_remainder(remainder, b));
}

Expr ceil_div(const Expr& a, const Expr& b) {
  return floor_div(a + b - 1, b);
}

Expr mod(const Expr& a, const Expr& b) {
  if (b.range().max <= 1) return 0;
  if (a.is_constant() && b.is_constant())
    return a.offset() % b.offset() + (a.offset() % b.offset() < 0 ? b.offset() : 0);
  const Expr rest = split_multiples(a, b).remainder;
  const Expr quotient = divide_remainder(rest, b);
  if (quotient.is_constant()) return add(rest, quotient * b, -1);
  if (const std::optional<Expr> plainer = without_inner_mod(rest, b)) return mod(*plainer, b);
  if (const std::optional<Digits> digits = split_low_digit(rest, b)) {
    return add(digits->unit * mod(digits->high, digits->base), digits->low);
  }
  Range range = {0, b.range().max == Range{}.max ? b.range().max : b.range().max - 1};
  if (rest.range().min >= 0) range.max = std::min(range.max, rest.range().max);
  return polynomial::from_atom({.kind = Kind::mod, .left = rest, .right = b, .quotient = quotient, .range = range});
}

}  // namespace ingot
