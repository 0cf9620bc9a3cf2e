#include "graph/indexing.h"

namespace ingot {
namespace {

void count_atoms(const Expr& e, int limit, int& count) {
  for (const Term& term : e.terms()) {
    for (const auto& atom : term.factors) {
      if (++count > limit) return;
      if (atom->is_variable()) continue;
      count_atoms(atom->left, limit, count);
      count_atoms(atom->right, limit, count);
    }
  }
}

/// For each cut between axes, the ends included: the number of elements before it and after it.
struct Cuts {
  Dims before;
  Dims after;

  explicit Cuts(const Dims& shape) : before(shape.size() + 1, 1), after(shape.size() + 1, 1) {
    for (size_t axis = 0; axis < shape.size(); ++axis) before[axis + 1] = before[axis] * shape[axis];
    for (size_t axis = shape.size(); axis-- > 0;) after[axis] = after[axis + 1] * shape[axis];
  }
};

std::vector<Expr> axes_between(const std::vector<Expr>& all, size_t begin, size_t end) {
  return {all.begin() + begin, all.begin() + end};
}

}  // namespace

// Groups of axes that hold the same elements in both shapes are mapped separately, so that the simplifier need not
// divide by sizes that it knows little about.
Position reshape_source(const Dims& from, const Dims& to) {
  const Cuts from_cuts(from);
  const Cuts to_cuts(to);
  const Position position = identity_position(to);
  Position source;
  size_t to_begin = 0;
  for (size_t from_end = 1; from_end <= from.size(); ++from_end) {
    const auto is_shared_cut = [&](size_t cut) {
      return from_cuts.before[from_end] == to_cuts.before[cut] || from_cuts.after[from_end] == to_cuts.after[cut];
    };
    size_t to_end = from_end == from.size() ? to.size() : to_begin;
    while (to_end <= to.size() && !is_shared_cut(to_end)) ++to_end;
    if (to_end > to.size()) continue;
    const Expr offset = flatten(axes_between(position, to_begin, to_end), axes_between(to, to_begin, to_end));
    for (const Expr& coordinate : unflatten(offset, axes_between(from, source.size(), from_end))) {
      source.push_back(coordinate);
    }
    to_begin = to_end;
  }
  return source;
}

std::optional<op::Reindex> compose(const op::Reindex& inner, const op::Reindex& outer) {
  if (!inner.guards.empty() && !outer.guards.empty() && inner.fill != outer.fill) return std::nullopt;
  op::Reindex both = {at_position(inner.source, outer.source), outer.guards,
                      outer.guards.empty() ? inner.fill : outer.fill};
  for (const Expr& guard : inner.guards) both.guards.push_back(at_position(guard, outer.source));
  const int atoms = atom_count(both.source, most_composed_atoms) + atom_count(both.guards, most_composed_atoms);
  if (atoms > most_composed_atoms) return std::nullopt;
  return both;
}

int atom_count(std::span<const Expr> exprs, int limit) {
  int count = 0;
  for (const Expr& e : exprs) count_atoms(e, limit, count);
  return count;
}

Expr datum_extent(const Position& position, int id) {
  Expr extent = 1;
  for (const Expr& coordinate : position) {
    for_each_variable(coordinate, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::datum && atom.id == id) extent = atom.right;
    });
  }
  return extent;
}

}  // namespace ingot
