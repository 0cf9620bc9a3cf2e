#include "plan/archive/exprs.h"

#include <algorithm>

namespace ingot {
namespace {

enum ExprTag : uint64_t { constant_tag, spelled_tag, first_reference_tag };

constexpr int max_expr_depth = 256;
constexpr int64_t max_expr_atoms = 1 << 20;

}  // namespace

void ExprWriter::write(const Expr& e) {
  if (e.is_constant()) {
    wire_.natural(constant_tag);
    wire_.integer(e.offset());
    return;
  }
  if (const auto known = numbers_.find(e); known != numbers_.end())
    return wire_.natural(first_reference_tag + known->second);
  wire_.natural(spelled_tag);
  wire_.integer(e.offset());
  wire_.natural(e.terms().size());
  for (const Term& term : e.terms()) {
    wire_.integer(term.coefficient);
    wire_.natural(term.factors.size());
    for (const auto& atom : term.factors) write(*atom);
  }
  numbers_.emplace(e, numbers_.size());
}

void ExprWriter::write(const Atom& atom) {
  wire_.natural(static_cast<uint64_t>(atom.kind));
  if (atom.is_variable()) {
    wire_.natural(atom.id);
  } else {
    write(atom.left);
  }
  if (atom.kind != Atom::Kind::size) return write(atom.right);
  wire_.text(keeps_names_ ? atom.name : "");
  wire_.integer(atom.range.min);
  wire_.integer(atom.range.max);
}

ExprReader::Measured ExprReader::read_expr(int nesting) {
  expect_sound(nesting < max_expr_depth, "an expression is nested too deeply");
  const uint64_t tag = wire_.natural_below(first_reference_tag + known_.size());
  if (tag == constant_tag) return {wire_.integer()};
  if (tag != spelled_tag) return known_[tag - first_reference_tag];

  Measured result;
  const int64_t offset = wire_.integer();
  std::vector<Term> terms;
  for (size_t terms_left = wire_.count(); terms_left > 0; --terms_left) {
    Expr product = wire_.integer();
    for (size_t factors_left = wire_.count(); factors_left > 0; --factors_left) {
      const Measured factor = read_atom(nesting + 1);
      result.depth = std::max(result.depth, factor.depth + 1);
      result.atoms += factor.atoms + 1;
      product = product * factor.expr;
      expect_sound(result.depth < max_expr_depth && result.atoms < max_expr_atoms && product.terms().size() < 1024,
                   "an expression is too large");
    }
    terms.insert(terms.end(), product.terms().begin(), product.terms().end());
    terms.push_back({product.offset(), {}});
  }
  result.expr = Expr::sum(offset, std::move(terms));
  known_.push_back(result);
  return result;
}

ExprReader::Measured ExprReader::read_atom(int nesting) {
  const auto kind = static_cast<Atom::Kind>(wire_.natural_below(static_cast<uint64_t>(Atom::Kind::max) + 1));
  if (kind == Atom::Kind::size || kind == Atom::Kind::index || kind == Atom::Kind::datum) {
    const auto id = static_cast<int>(wire_.natural_below(max_size_id + 1));
    if (kind == Atom::Kind::size) {
      const std::string_view name = wire_.text();
      const Range range = {wire_.integer(), wire_.integer()};
      expect_sound(range.min <= range.max, "a size has an empty range");
      return {Expr::size(id, std::string(name), range)};
    }
    Measured extent = read_expr(nesting);
    extent.expr = kind == Atom::Kind::index ? Expr::index(id, extent.expr) : Expr::datum(id, extent.expr);
    return extent;
  }

  const Measured left = read_expr(nesting);
  const Measured right = read_expr(nesting);
  const auto measured = [&](Expr e) {
    return Measured{std::move(e), std::max(left.depth, right.depth), left.atoms + right.atoms};
  };
  if (kind == Atom::Kind::floor_div) return measured(floor_div(left.expr, right.expr));
  if (kind == Atom::Kind::mod) return measured(mod(left.expr, right.expr));
  return measured(kind == Atom::Kind::min ? min(left.expr, right.expr) : max(left.expr, right.expr));
}

}  // namespace ingot
