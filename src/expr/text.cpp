#include <fmt/core.h>

#include "base/characters.h"
#include "base/text.h"
#include "expr/expr.h"

namespace ingot {
namespace {

std::string parenthesized(const std::string& text, bool needed) {
  return needed ? "(" + text + ")" : text;
}

bool is_division(const Atom* atom) {
  return atom != nullptr && (atom->kind == Atom::Kind::floor_div || atom->kind == Atom::Kind::mod);
}

std::string atom_text(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::size: return printable(atom.name);
    case Atom::Kind::index: return fmt::format("i{}", atom.id);
    case Atom::Kind::datum: return fmt::format("d{}", atom.id);
    case Atom::Kind::min: return fmt::format("min({}, {})", to_string(atom.left), to_string(atom.right));
    case Atom::Kind::max: return fmt::format("max({}, {})", to_string(atom.left), to_string(atom.right));
    case Atom::Kind::floor_div:
    case Atom::Kind::mod: break;
  }
  const bool simple_left = atom.left.as_atom() != nullptr || (atom.left.is_constant() && atom.left.offset() >= 0);
  const bool simple_right =
      atom.right.is_constant() || (atom.right.as_atom() != nullptr && !is_division(atom.right.as_atom()));
  return parenthesized(to_string(atom.left), !simple_left) + (atom.kind == Atom::Kind::mod ? "%" : "/") +
         parenthesized(to_string(atom.right), !simple_right);
}

uint64_t magnitude_of(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : value;
}

}  // namespace

std::string to_string(const Expr& e) {
  if (e.is_constant()) return std::to_string(e.offset());
  std::string text;
  for (const Term& term : e.terms()) {
    const bool negated_first = text.empty() && term.coefficient < 0;
    text += text.empty() ? (negated_first ? "-" : "") : (term.coefficient < 0 ? " - " : " + ");
    const bool bare = term.factors.size() == 1 && !negated_first;
    text += join(term.factors, "*", [&](const auto& factor) {
      return parenthesized(atom_text(*factor), !bare && is_division(factor.get()));
    });
    if (magnitude_of(term.coefficient) != 1) text += fmt::format("*{}", magnitude_of(term.coefficient));
  }
  if (e.offset() != 0) text += fmt::format(" {} {}", e.offset() < 0 ? '-' : '+', magnitude_of(e.offset()));
  return text;
}

}  // namespace ingot
