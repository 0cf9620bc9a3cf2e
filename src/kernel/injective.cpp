#include <algorithm>

#include "kernel/indexing.h"

namespace ingot::kernel {
namespace {

Expr expr_of(const Term& term) {
  return Expr::sum(0, {term});
}

/// Works out which atoms can be recovered from the values of some expressions.
class Recovery {
 public:
  explicit Recovery(const Position& position) : sums_(position) {
    // Each round must learn an atom, of which there are only so many.
    for (size_t known = -1; known != atoms_.size();) {
      known = atoms_.size();
      for (size_t i = 0; i < sums_.size(); ++i) learn_from(Expr(sums_[i]));
      for (size_t i = 0; i < atoms_.size(); ++i) look_inside(Expr(atoms_[i]));
    }
  }

  bool knows_index(int axis) const {
    return std::ranges::any_of(
        atoms_, [&](const Expr& e) { return e.as_atom()->kind == Atom::Kind::index && e.as_atom()->id == axis; });
  }

 private:
  bool knows(const std::shared_ptr<const Atom>& atom) const {
    if (!atom->varies || std::ranges::count(atoms_, expr_of({1, {atom}})) > 0) return true;
    return !atom->is_variable() && knows(atom->left) && knows(atom->right);
  }

  bool knows(const Term& term) const {
    return std::ranges::all_of(term.factors, [&](const auto& atom) { return knows(atom); });
  }

  bool knows(const Expr& e) const {
    return std::ranges::count(sums_, e) > 0 || std::ranges::all_of(e.terms(), [&](const Term& t) { return knows(t); });
  }

  std::vector<Term> unknown_terms(const Expr& e) const {
    std::vector<Term> terms;
    for (const Term& term : e.terms()) {
      if (!knows(term)) terms.push_back(term);
    }
    return terms;
  }

  void add_sum(const Expr& e) {
    if (std::ranges::count(sums_, e) == 0) sums_.push_back(e);
  }

  /// A sum determines its parts if it is `high * radix + low`, where `low` spans less than the radix.
  void learn_from(const Expr& known) {
    const std::vector<Term> terms = unknown_terms(known);
    if (terms.size() == 1 && terms[0].factors.size() == 1) atoms_.push_back(expr_of({1, terms[0].factors}));
    for (const Term& term : terms) {
      Term scale = {std::abs(term.coefficient), term.factors};
      std::erase_if(scale.factors, [](const auto& atom) { return atom->varies; });
      const Expr radix = expr_of(scale);
      Expr high;
      Expr low;
      for (const Term& other : terms) {
        const auto digit = exact_quotient(expr_of(other), radix);
        high = high + digit.value_or(0);
        low = low + (digit ? 0 : expr_of(other));
      }
      if (!spans_less_than(low, radix)) continue;
      add_sum(high);
      add_sum(low);
    }
  }

  /// A quotient and its remainder determine the dividend, and so does a remainder that only rotates it.
  void look_inside(const Expr& known) {
    const Atom& atom = *known.as_atom();
    if (atom.is_variable() || atom.right.varies()) return;
    if (atom.kind == Atom::Kind::floor_div && knows(mod(atom.left, atom.right))) add_sum(atom.left);
    if (atom.kind == Atom::Kind::mod &&
        (knows(atom.quotient) || spans_less_than(Expr::sum(0, unknown_terms(atom.left)), atom.right))) {
      add_sum(atom.left);
    }
  }

  static bool spans_less_than(const Expr& e, const Expr& bound) {
    return (proves_non_negative(e) && proves_less(e, bound)) || (proves_non_negative(-e) && proves_less(-e, bound));
  }

  std::vector<Expr> sums_;
  std::vector<Expr> atoms_;
};

}  // namespace

bool is_injective(const Position& position, const std::vector<int>& axes) {
  const Recovery recovery(position);
  return std::ranges::all_of(axes, [&](int axis) { return recovery.knows_index(axis); });
}

}  // namespace ingot::kernel
