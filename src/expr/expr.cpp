#include "expr/expr.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/hash.h"
#include "base/reporter.h"
#include "expr/polynomial.h"

namespace ingot {
namespace {

using polynomial::checked_add;
using polynomial::checked_multiply;
using polynomial::Factor;

std::strong_ordering compare_factors(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      [](const Factor& x, const Factor& y) { return polynomial::compare(*x, *y); });
}

Term multiply_terms(const Term& a, const Term& b) {
  Term result{checked_multiply(a.coefficient, b.coefficient), {}};
  std::ranges::merge(a.factors, b.factors, std::back_inserter(result.factors),
                     [](const Factor& x, const Factor& y) { return polynomial::compare(*x, *y) < 0; });
  return result;
}

Expr position_variable(Atom::Kind kind, int id, const Expr& extent) {
  const int64_t most = extent.range().max;
  return polynomial::from_atom({.kind = kind,
                                .id = id,
                                .right = extent,
                                .range = {0, most == Range{}.max ? most : std::max<int64_t>(most, 1) - 1}});
}

}  // namespace

struct Expr::Terms {
  std::vector<Term> list;
  Range range;
  uint64_t hash = 0;
  bool varies = false;
};

Expr Expr::size(int id, std::string name, Range range) {
  return polynomial::from_atom({.kind = Atom::Kind::size, .id = id, .name = std::move(name), .range = range});
}

Expr Expr::index(int axis, const Expr& extent) {
  return extent == 1 ? 0 : position_variable(Atom::Kind::index, axis, extent);
}

Expr Expr::datum(int id, const Expr& extent) {
  // Even with an extent of 1 it stays a variable, since its subscript must still be checked.
  return position_variable(Atom::Kind::datum, id, extent);
}

Expr Expr::sum(int64_t offset, std::vector<Term> terms) {
  poll_cancellation();  // All symbolic work comes through here.
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  // In place, since allocation is most of the cost of preparing a new shape.
  Term* first_alike = nullptr;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, std::exchange(term.coefficient, 0));
    } else if (first_alike != nullptr && compare_factors(*first_alike, term) == 0) {
      first_alike->coefficient = checked_add(first_alike->coefficient, std::exchange(term.coefficient, 0));
    } else {
      first_alike = &term;
    }
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  Terms merged;
  merged.list = std::move(terms);

  Expr result(offset);
  if (merged.list.empty()) return result;
  merged.range = polynomial::range_of(offset, merged.list);
  for (const Term& term : merged.list) {
    merged.hash = hash_combine(merged.hash, term.coefficient);
    for (const Factor& factor : term.factors) {
      merged.hash = hash_combine(merged.hash, factor->hash);
      merged.varies |= factor->varies;
    }
  }
  result.terms_ = std::make_shared<const Terms>(std::move(merged));
  return result;
}

std::span<const Term> Expr::terms() const {
  return terms_ ? std::span<const Term>(terms_->list) : std::span<const Term>();
}

const Atom* Expr::as_atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

Range Expr::range() const {
  return terms_ ? terms_->range : Range{offset_, offset_};
}

uint64_t Expr::hash() const {
  return hash_combine(terms_ ? terms_->hash : 0, offset_);
}

bool Expr::varies() const {
  return terms_ && terms_->varies;
}

bool Expr::operator==(const Expr& other) const {
  return offset_ == other.offset_ && (terms_ == other.terms_ || (hash() == other.hash() && compare_form(other) == 0));
}

std::strong_ordering Expr::compare_form(const Expr& other) const {
  if (terms_ == other.terms_) return offset_ <=> other.offset_;
  const auto order = std::lexicographical_compare_three_way(
      terms().begin(), terms().end(), other.terms().begin(), other.terms().end(), [](const Term& a, const Term& b) {
        const auto by_factors = compare_factors(a, b);
        return by_factors != 0 ? by_factors : a.coefficient <=> b.coefficient;
      });
  return order != 0 ? order : offset_ <=> other.offset_;
}

Expr operator-(const Expr& a) {
  return polynomial::add(0, a, -1);
}

Expr operator-(const Expr& a, const Expr& b) {
  return a + -b;
}

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is_constant()) return polynomial::add(0, b, a.offset());
  if (b.is_constant()) return polynomial::add(0, a, b.offset());
  std::vector<Term> terms;
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) terms.push_back(multiply_terms(left, right));
    terms.push_back(multiply_terms(left, {b.offset(), {}}));
  }
  for (const Term& right : b.terms()) terms.push_back(multiply_terms(right, {a.offset(), {}}));
  return Expr::sum(checked_multiply(a.offset(), b.offset()), std::move(terms));
}

std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
  if (b == 0) return std::nullopt;
  if (b.is_constant() && b.offset() < 0) return exact_quotient(-a, -b);
  const auto [quotient, remainder] = polynomial::divide(a, b);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

int64_t known_divisor(const Expr& e) {
  const auto magnitude = [](int64_t value) { return value == Range{}.min ? int64_t{1} << 62 : std::abs(value); };
  int64_t divisor = magnitude(e.offset());
  for (const Term& term : e.terms()) divisor = std::gcd(divisor, magnitude(term.coefficient));
  return divisor;
}

}  // namespace ingot
