#include "expr/polynomial.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"

namespace ingot::polynomial {
namespace {

[[noreturn]] void fail_on_overflow() {
  fail(Code::invalid_argument, Remedy{"check the shapes"}, "a size is too large: it overflows 64 bits");
}

bool same_factors(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors,
                            [](const Factor& x, const Factor& y) { return compare(*x, *y) == 0; });
}

std::optional<Term> divide_term(const Term& term, const Term& divisor) {
  const int64_t by = divisor.coefficient;
  if (by != -1 && term.coefficient % by != 0) return std::nullopt;
  Term result{by == -1 ? checked_multiply(term.coefficient, -1) : term.coefficient / by, {}};
  size_t matched = 0;
  for (const Factor& factor : term.factors) {
    if (matched < divisor.factors.size() && compare(*factor, *divisor.factors[matched]) == 0) {
      ++matched;
    } else {
      result.factors.push_back(factor);
    }
  }
  return matched == divisor.factors.size() ? std::optional(result) : std::nullopt;
}

/// A term of `divisor` with the most factors.
Term leading_term(const Expr& divisor) {
  if (divisor.is_constant()) return {divisor.offset(), {}};
  return *std::ranges::max_element(divisor.terms(), {}, [](const Term& term) { return term.factors.size(); });
}

/// A multiple of `divisor` whose removal leaves `e` with fewer terms.
std::optional<Expr> removable_multiple(const Expr& e, const Expr& divisor, const Term& leading) {
  for (const Term& term : e.terms()) {
    const std::optional<Term> multiple = divide_term(term, leading);
    if (!multiple) continue;
    Expr candidate = from_term(*multiple);
    if (add(e, candidate * divisor, -1).terms().size() < e.terms().size()) return candidate;
  }
  return std::nullopt;
}

constexpr Range unbounded = {};

int64_t saturate(__int128_t value) {
  return static_cast<int64_t>(std::clamp<__int128_t>(value, unbounded.min, unbounded.max));
}

/// An extreme stands for infinity, so it stays one under any factor but 0.
int64_t multiply_bounds(int64_t a, int64_t b) {
  const auto widen = [](int64_t bound) { return bound == unbounded.max ? __int128_t{1} << 63 : __int128_t{bound}; };
  return saturate(widen(a) * widen(b));
}

Range multiply_ranges(Range a, Range b) {
  const auto [least, most] = std::minmax({multiply_bounds(a.min, b.min), multiply_bounds(a.min, b.max),
                                          multiply_bounds(a.max, b.min), multiply_bounds(a.max, b.max)});
  return {least, most};
}

int64_t add_bounds(int64_t a, int64_t b, int64_t infinity) {
  return a == infinity || b == infinity ? infinity : saturate(__int128_t{a} + b);
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail_on_overflow();
  return a;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail_on_overflow();
  return a;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0);
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (const auto order = std::tie(a.kind, a.id, a.hash) <=> std::tie(b.kind, b.id, b.hash); order != 0) return order;
  if (const auto order = a.left.compare_form(b.left); order != 0) return order;
  return a.right.compare_form(b.right);
}

Expr from_atom(Atom atom) {
  atom.varies =
      atom.kind == Atom::Kind::index || atom.kind == Atom::Kind::datum || atom.left.varies() || atom.right.varies();
  atom.hash = hash_combine(static_cast<uint64_t>(atom.kind) << 32, atom.id);
  atom.hash = hash_combine(hash_combine(atom.hash, atom.left.hash()), atom.right.hash());
  return from_factor(std::make_shared<const Atom>(std::move(atom)));
}

Expr from_factor(const Factor& factor) {
  return from_term({1, {factor}});
}

Expr from_term(Term term) {
  std::vector<Term> terms;
  terms.push_back(std::move(term));
  return Expr::sum(0, std::move(terms));
}

Term without_factor(const Term& term, size_t position) {
  Term rest = term;
  rest.factors.erase(rest.factors.begin() + position);
  return rest;
}

Expr add(const Expr& a, const Expr& b, int64_t scale) {
  if (b == 0) return a;
  if (a == 0 && scale == 1) return b;
  const int64_t offset = checked_add(a.offset(), checked_multiply(b.offset(), scale));
  if (a.is_constant() && b.is_constant()) return offset;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  terms.assign(a.terms().begin(), a.terms().end());
  for (const Term& term : b.terms()) terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
  return Expr::sum(offset, std::move(terms));
}

bool contains(const Expr& whole, const Expr& part) {
  return std::ranges::all_of(part.terms(), [&](const Term& wanted) {
    return std::ranges::any_of(whole.terms(), [&](const Term& term) {
      return term.coefficient == wanted.coefficient && same_factors(term, wanted);
    });
  });
}

Division divide(const Expr& a, const Expr& b) {
  Division result{0, a};
  if (b == 0) return result;
  const Term leading = leading_term(b);
  while (const std::optional<Expr> multiple = removable_multiple(result.remainder, b, leading)) {
    result = {add(result.quotient, *multiple), add(result.remainder, *multiple * b, -1)};
  }
  if (b.is_constant()) {
    const int64_t multiple = floor_quotient(result.remainder.offset(), b.offset());
    result = {add(result.quotient, multiple), add(result.remainder, b, checked_multiply(multiple, -1))};
  }
  return result;
}

Factored factor_out(const Expr& e, const Atom& atom) {
  std::vector<Term> cofactor;
  std::vector<Term> rest;
  for (const Term& term : e.terms()) {
    const auto found = std::ranges::find_if(term.factors, [&](const Factor& f) { return compare(*f, atom) == 0; });
    if (found == term.factors.end()) {
      rest.push_back(term);
    } else {
      cofactor.push_back(without_factor(term, found - term.factors.begin()));
    }
  }
  return {Expr::sum(0, std::move(cofactor)), Expr::sum(e.offset(), std::move(rest))};
}

Range range_of(int64_t offset, std::span<const Term> terms) {
  Range total = {offset, offset};
  for (const Term& term : terms) {
    Range range = {term.coefficient, term.coefficient};
    for (const Factor& factor : term.factors) range = multiply_ranges(range, factor->range);
    total = {add_bounds(total.min, range.min, unbounded.min), add_bounds(total.max, range.max, unbounded.max)};
  }
  return total;
}

}  // namespace ingot::polynomial
