#include <algorithm>
#include <array>
#include <memory_resource>
#include <unordered_map>

#include "expr/polynomial.h"

namespace ingot {
namespace {

using polynomial::Factor;

class Substitution {
 public:
  explicit Substitution(const std::function<std::optional<Expr>(const Atom&)>& replacement)
      : replacement_(replacement) {}

  Expr apply(const Expr& e) {
    const auto changes = [&](const Term& term) {
      return std::ranges::any_of(term.factors,
                                 [&](const Factor& factor) { return apply(factor).as_atom() != factor.get(); });
    };
    if (std::ranges::none_of(e.terms(), changes)) return e;
    std::vector<Term> kept;
    std::ranges::remove_copy_if(e.terms(), std::back_inserter(kept), changes);
    Expr sum = Expr::sum(e.offset(), std::move(kept));
    for (const Term& term : e.terms()) {
      if (!changes(term)) continue;
      Expr value = term.coefficient;
      for (const Factor& factor : term.factors) value = value * apply(factor);
      sum = sum + value;
    }
    return sum;
  }

 private:
  const Expr& apply(const Factor& factor) {
    if (const auto found = done_.find(factor.get()); found != done_.end()) return found->second;
    Expr result = rebuild(factor);
    return done_.emplace(factor.get(), std::move(result)).first->second;
  }

  Expr rebuild(const Factor& factor) {
    const Atom& atom = *factor;
    if (atom.is_variable()) {
      if (std::optional<Expr> value = replacement_(atom)) return *value;
    }
    const Expr left = apply(atom.left);
    const Expr right = apply(atom.right);
    if (left == atom.left && right == atom.right) return polynomial::from_factor(factor);
    switch (atom.kind) {
      case Atom::Kind::size: break;
      case Atom::Kind::index: return Expr::index(atom.id, right);
      case Atom::Kind::datum: return Expr::datum(atom.id, right);
      case Atom::Kind::floor_div: return floor_div(left, right);
      case Atom::Kind::mod: return mod(left, right);
      case Atom::Kind::min: return min(left, right);
      case Atom::Kind::max: return max(left, right);
    }
    return polynomial::from_factor(factor);
  }

  const std::function<std::optional<Expr>(const Atom&)>& replacement_;
  std::array<std::byte, 1024> room_;  // Enough for most expressions.
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::unordered_map<const Atom*, Expr> done_{&memory_};  // Atoms are shared, often many times over.
};

}  // namespace

Expr substitute(const Expr& e, const std::function<std::optional<Expr>(const Atom&)>& replacement) {
  return e.is_constant() ? e : Substitution(replacement).apply(e);
}

void for_each_variable(const Expr& e, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : e.terms()) {
    for (const Factor& factor : term.factors) {
      if (factor->is_variable()) {
        visit(*factor);
      } else {
        for_each_variable(factor->left, visit);
        for_each_variable(factor->right, visit);
      }
    }
  }
}

}  // namespace ingot
