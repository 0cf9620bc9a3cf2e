#include "kernel/indexing.h"

#include "kernel/walk.h"

namespace ingot::kernel {
namespace {

/// Visits every occurrence of an atom, outer ones first.
void for_each_atom(const Expr& e, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : e.terms()) {
    for (const auto& atom : term.factors) {
      visit(*atom);
      if (atom->is_variable()) continue;
      for_each_atom(atom->left, visit);
      for_each_atom(atom->right, visit);
    }
  }
}

bool is_division(const Atom& atom) {
  return atom.kind == Atom::Kind::floor_div || atom.kind == Atom::Kind::mod;
}

bool divides_an_index(const Atom& atom) {
  return is_division(atom) && atom.varies && !atom.right.varies();
}

int division_count(const Kernel& kernel) {
  int count = 0;
  for (const Instruction& instruction : kernel.body) {
    for_each_expression(instruction, [&](const Expr& e) {
      for_each_atom(e, [&](const Atom& atom) { count += divides_an_index(atom) ? 1 : 0; });
    });
  }
  return count;
}

Kernel with_split(const Kernel& kernel, const Split& split) {
  Dims extents = extents_of(kernel);
  const Position old_from_new = split_axis(extents, split);
  Kernel result = map_expressions(kernel, [&](const Expr& e) { return at_position(e, old_from_new); });
  const auto first_column = extents.begin() + kernel.rows.size() + (split.axis < kernel.rows.size() ? 1 : 0);
  result.rows.assign(extents.begin(), first_column);
  result.columns.assign(first_column, extents.end());
  return result;
}

std::optional<Kernel> with_a_useful_split(const Kernel& kernel) {
  std::vector<Split> splits;
  const Dims extents = extents_of(kernel);
  for (const Instruction& instruction : kernel.body) {
    for_each_expression(instruction, [&](const Expr& e) {
      for (const Split& split : splits_for(e, extents)) {
        const auto is_same = [&](const Split& other) { return other.axis == split.axis && other.inner == split.inner; };
        if (std::ranges::none_of(splits, is_same)) splits.push_back(split);
      }
    });
  }
  for (const Split& split : splits) {
    Kernel result = with_split(kernel, split);
    if (division_count(result) < division_count(kernel)) return result;
  }
  return std::nullopt;
}

std::optional<Split> find_split(const Expr& e, SplitRule rule, SplitOrder order) {
  for (const Term& term : e.terms()) {
    for (const auto& atom : term.factors) {
      if (!atom->varies || atom->is_variable()) continue;
      auto own = is_division(*atom) ? rule(*atom) : std::nullopt;
      if (own && order == SplitOrder::outermost_first) return own;
      if (auto nested = find_split(atom->left, rule, order)) return nested;
      if (own) return own;
    }
  }
  return std::nullopt;
}

}  // namespace

bool uses_data(const Expr& e) {
  bool found = false;
  for_each_variable(e, [&](const Atom& atom) { found = found || atom.kind == Atom::Kind::datum; });
  return found;
}

void add_guard(std::vector<Expr>& guards, const Expr& guard) {
  if (std::ranges::count(guards, guard) == 0 && !proves_non_negative(guard)) guards.push_back(guard);
}

std::vector<Split> splits_for(const Expr& e, const Dims& extents) {
  std::vector<Split> splits;
  for_each_atom(e, [&](const Atom& atom) {
    if (!divides_an_index(atom)) return;
    for (int axis = 0; axis < extents.size(); ++axis) {
      if (!uses_index(atom.left, axis)) continue;
      const auto stride = stride_along(atom.left, axis);
      const auto inner = stride ? exact_quotient(atom.right, *stride) : std::nullopt;
      if (!inner || *inner == Expr(1) || *inner == extents[axis] || !proves_non_negative(*inner)) continue;
      const auto outer = exact_quotient(extents[axis], *inner);
      if (outer && proves_non_negative(*outer)) splits.push_back({axis, *inner});
    }
  });
  return splits;
}

Position split_axis(Dims& extents, const Split& split) {
  extents[split.axis] = *exact_quotient(extents[split.axis], split.inner);
  extents.insert(extents.begin() + split.axis + 1, split.inner);
  Position old_from_new = identity_position(extents);
  old_from_new[split.axis] = old_from_new[split.axis] * split.inner + old_from_new[split.axis + 1];
  old_from_new.erase(old_from_new.begin() + split.axis + 1);
  return old_from_new;
}

Kernel split_axes(Kernel kernel) {
  while (auto plainer = with_a_useful_split(kernel)) kernel = std::move(*plainer);
  return kernel;
}

Kernel split_axes(Kernel kernel, SplitRule rule, SplitOrder order, int most_splits) {
  for (int count = 0; count < most_splits; ++count) {
    std::optional<Split> split;
    for (const Instruction& instruction : kernel.body) {
      for_each_expression(instruction, [&](const Expr& e) {
        if (!split) split = find_split(e, rule, order);
      });
    }
    if (!split) break;
    kernel = with_split(kernel, *split);
  }
  return kernel;
}

}  // namespace ingot::kernel
