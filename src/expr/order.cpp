// Proofs of inequalities, and the operations that rest on them.

#include <algorithm>

#include "base/error.h"
#include "expr/polynomial.h"

namespace ingot {
namespace {

/// Proves `e >= 0` by replacing one atom after another with the bound that is worst for the claim.
class Prover {
 public:
  bool proves(const Expr& e) {
    if (e.range().min >= 0) return true;
    if (e.range().max < 0 || --steps_left_ < 0) return false;
    const Atom& atom = next_atom(e);
    const auto [cofactor, rest] = polynomial::factor_out(e, atom);
    const bool grows = cofactor.range().min >= 0;
    if (!grows && cofactor.range().max > 0) return false;

    const auto holds_at = [&, &cofactor = cofactor, &rest = rest](const Expr& bound) {
      return proves(polynomial::add(rest, cofactor * bound));
    };
    const int64_t extreme = grows ? atom.range.min : atom.range.max;
    const auto holds_at_extreme = [&] { return extreme != Range{}.min && extreme != Range{}.max && holds_at(extreme); };
    switch (atom.kind) {
      case Atom::Kind::size: return holds_at_extreme();
      case Atom::Kind::index:
      case Atom::Kind::datum: return holds_at(grows ? 0 : atom.right - 1);
      case Atom::Kind::mod: return grows ? holds_at(0) : holds_at(atom.right - 1) || holds_at_extreme();
      case Atom::Kind::floor_div: {
        // With c the divisor, e >= 0 just if c * e + c - 1 >= 0; and c * (x / c) lies in [x - c + 1, x].
        const Expr slack = atom.right - 1;
        const Expr scaled_atom = polynomial::add(atom.left, slack, grows ? -1 : 0);
        return proves(polynomial::add(polynomial::add(rest * atom.right, slack), cofactor * scaled_atom)) ||
               holds_at_extreme();
      }
      case Atom::Kind::min:
      case Atom::Kind::max:
        if (grows == (atom.kind == Atom::Kind::max)) return holds_at(atom.left) || holds_at(atom.right);
        return holds_at(atom.left) && holds_at(atom.right);
    }
    return false;
  }

 private:
  /// Bounds are stated in terms of sizes, so those go last.
  static const Atom& next_atom(const Expr& e) {
    const Atom* next = e.terms().front().factors.front().get();
    for (const Term& term : e.terms()) {
      for (const auto& factor : term.factors) {
        if (std::pair(factor->varies, factor->kind) > std::pair(next->varies, next->kind)) next = factor.get();
      }
    }
    return *next;
  }

  int steps_left_ = 48;
};

/// Whether `b - a >= gap`.
bool proves_gap(const Expr& a, const Expr& b, int64_t gap) {
  const bool bounded =
      (a.is_constant() || a.range().max != Range{}.max) && (b.is_constant() || b.range().min != Range{}.min);
  if (bounded && __int128_t{b.range().min} - a.range().max >= gap) return true;
  if (__int128_t{b.range().max} - a.range().min < gap) return false;
  try {
    return Prover().proves(polynomial::add(polynomial::add(b, a, -1), -gap));
  } catch (const Error&) {
    return false;  // A bound overflowed.
  }
}

Expr extremum(Atom::Kind kind, const Expr& a, const Expr& b, Range range) {
  const bool in_order = a.compare_form(b) > 0;
  return polynomial::from_atom({.kind = kind, .left = in_order ? a : b, .right = in_order ? b : a, .range = range});
}

}  // namespace

bool proves_non_negative(const Expr& e) {
  return proves_gap(0, e, 0);
}

bool proves_less(const Expr& a, const Expr& b) {
  return proves_gap(a, b, 1);
}

bool proves_at_most(const Expr& a, const Expr& b) {
  return proves_gap(a, b, 0);
}

Expr min(const Expr& a, const Expr& b) {
  if (proves_at_most(a, b)) return a;
  if (proves_at_most(b, a)) return b;
  return extremum(Atom::Kind::min, a, b,
                  {std::min(a.range().min, b.range().min), std::min(a.range().max, b.range().max)});
}

Expr max(const Expr& a, const Expr& b) {
  if (proves_at_most(a, b)) return b;
  if (proves_at_most(b, a)) return a;
  return extremum(Atom::Kind::max, a, b,
                  {std::max(a.range().min, b.range().min), std::max(a.range().max, b.range().max)});
}

Expr is_less(const Expr& a, const Expr& b) {
  if (proves_less(a, b)) return 1;
  if (proves_at_most(b, a)) return 0;
  return min(max(b - a, 0), 1);
}

Expr is_equal(const Expr& a, const Expr& b) {
  return 1 - is_less(a, b) - is_less(b, a);
}

Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  if (condition.is_constant()) return condition == 0 ? otherwise : then;
  return otherwise + condition * (then - otherwise);
}

}  // namespace ingot
