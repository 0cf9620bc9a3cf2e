#pragma once

#include "expr/expr.h"

// Expressions as plain polynomials over their atoms. Nothing here looks inside an atom.

namespace ingot::polynomial {

using Factor = std::shared_ptr<const Atom>;

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
/// Rounds down; 0 where `b` is not positive.
int64_t floor_quotient(int64_t a, int64_t b);

std::strong_ordering compare(const Atom& a, const Atom& b);

/// Fills in the hash and `varies`.
Expr from_atom(Atom atom);
Expr from_factor(const Factor& factor);
Expr from_term(Term term);
/// `term` without its factor at `position`.
Term without_factor(const Term& term, size_t position);

/// `a + scale * b`.
Expr add(const Expr& a, const Expr& b, int64_t scale = 1);
/// Whether each term of `part` is a term of `whole`. Offsets do not count.
bool contains(const Expr& whole, const Expr& part);

/// `a = quotient * b + remainder`, where the quotient takes the terms that are multiples of `b`.
struct Division {
  Expr quotient;
  Expr remainder;
};
Division divide(const Expr& a, const Expr& b);

/// `e = cofactor * atom + rest`, where `rest` lacks the atom as a factor.
struct Factored {
  Expr cofactor;
  Expr rest;
};
Factored factor_out(const Expr& e, const Atom& atom);

/// The range of a sum, by interval arithmetic.
Range range_of(int64_t offset, std::span<const Term> terms);

}  // namespace ingot::polynomial
