#include "backends/cpu/interpreter/specialize.h"

#include <numeric>
#include <set>

#include "backends/cpu/interpreter/blocking.h"
#include "backends/cpu/interpreter/unroll.h"
#include "base/shape.h"
#include "kernel/indexing.h"
#include "kernel/walk.h"

namespace ingot::cpu {
namespace {

using kernel::Kernel;

void drop_columns(Kernel& kernel) {
  const std::vector<bool> varies = kernel::varies_by_column(kernel);
  for (size_t r = 0; r < kernel.body.size(); ++r) {
    kernel::Instruction& instruction = kernel.body[r];
    if (const auto* fold = std::get_if<kernel::Fold>(&instruction.what)) {
      instruction.what = kernel::Literal{identity_of(fold->reduction, instruction.type)};
    } else if (varies[r]) {
      instruction.what = kernel::Literal{0};
    }
  }
  kernel.columns.clear();
}

/// Splits an index so that the division needs only its low part. Each split shrinks an extent, so splitting ends.
std::optional<kernel::Split> split_for(const Atom& division) {
  const int64_t divisor = division.right.constant().value_or(0);
  for (const Term& term : division.left.terms()) {
    const Atom& index = *term.factors[0];
    if (divisor <= 0 || term.factors.size() > 1 || index.kind != Atom::Kind::index) continue;
    const int64_t inner = divisor / std::gcd(divisor, term.coefficient);
    const int64_t extent = index.right.constant().value_or(0);
    if (inner > 1 && inner < extent && extent % inner == 0) return kernel::Split{index.id, inner};
  }
  return std::nullopt;
}

/// Splitting also shortens the lanes, which may cost more than a gather would.
Kernel split_if_faster(const Kernel& kernel) {
  Kernel split = kernel::split_axes(kernel, split_for, kernel::SplitOrder::innermost_first);
  const bool is_unsplit = kernel::extents_of(split).size() == kernel::extents_of(kernel).size();
  return is_unsplit || cycles_per_position(split) <= cycles_per_position(kernel) ? split : kernel;
}

/// The places along a row axis where a Test or a Subscript's guard flips, and both its ends.
std::set<int64_t> find_seams(const Kernel& kernel, int axis) {
  const int64_t extent = *kernel.rows[axis].constant();
  const Expr index = Expr::index(axis, extent);
  std::set<int64_t> seams = {0, extent};
  for (const kernel::Instruction& instruction : kernel.body) {
    const auto* test = std::get_if<kernel::Test>(&instruction.what);
    const auto* subscript = std::get_if<kernel::Subscript>(&instruction.what);
    if (test == nullptr && subscript == nullptr) continue;
    for (const Expr& condition : test != nullptr ? test->conditions : subscript->guards) {
      if (const auto first = (index - condition).constant()) seams.insert(std::clamp<int64_t>(*first, 0, extent));
      if (const auto last = (condition + index).constant()) seams.insert(std::clamp<int64_t>(*last + 1, 0, extent));
    }
  }
  return seams;
}

bool never_hold(const std::vector<Expr>& conditions) {
  return std::ranges::any_of(conditions, [](const Expr& e) { return proves_less(e, 0); });
}

/// Each select whose Test is known is replaced by the arm that it takes.
void take_known_arms(Kernel& kernel) {
  std::vector<kernel::Register> renamed(kernel.body.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (size_t r = 0; r < kernel.body.size(); ++r) {
    kernel::for_each_register(kernel.body[r], [&](kernel::Register& operand) { operand = renamed[operand]; });
    const auto* apply = std::get_if<kernel::Apply>(&kernel.body[r].what);
    if (apply == nullptr || apply->function != Function::select) continue;
    const auto* test = std::get_if<kernel::Test>(&kernel.body[apply->arguments[0]].what);
    if (test == nullptr) continue;
    if (std::ranges::all_of(test->conditions, proves_non_negative)) renamed[r] = apply->arguments[1];
    if (never_hold(test->conditions)) renamed[r] = apply->arguments[2];
  }
}

/// `kernel::simplify` keeps every Subscript, and all that it is computed from, for the fault that it may raise. One
/// whose guards never hold raises none, so it can go unless something reads it.
void drop_idle_subscripts(Kernel& kernel) {
  std::vector<bool> is_read(kernel.body.size());
  for (auto r = static_cast<kernel::Register>(kernel.body.size()) - 1; r >= 0; --r) {
    kernel::Instruction& instruction = kernel.body[r];
    const auto* subscript = std::get_if<kernel::Subscript>(&instruction.what);
    const bool may_fault = subscript != nullptr && !never_hold(subscript->guards);
    if (is_read[r] || may_fault || std::holds_alternative<kernel::Store>(instruction.what)) {
      for (const kernel::Register operand : kernel::operands_of(instruction)) is_read[operand] = true;
    } else if (subscript != nullptr) {
      instruction.what = kernel::Literal{0};
    }
  }
}

/// Positive just where `e` is.
Expr without_clamps(const Expr& e) {
  const Atom* atom = e.as_atom();
  if (atom != nullptr && atom->kind == Atom::Kind::max && atom->right == 0) return without_clamps(atom->left);
  if (atom != nullptr && atom->kind == Atom::Kind::min && atom->right == 1) return without_clamps(atom->left);
  return e;
}

Kernel without_dead_arms(Kernel kernel) {
  for (kernel::Instruction& instruction : kernel.body) {
    // A comparison of indices. As a Test it may cut each line once, instead of being computed for each lane.
    const auto* compute = std::get_if<kernel::Compute>(&instruction.what);
    if (compute != nullptr && instruction.type == DataType::boolean && compute->value.range() == Range{0, 1}) {
      instruction.what = kernel::Test{{without_clamps(compute->value) - 1}};
    }
    const auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load != nullptr && never_hold(load->guards)) instruction.what = kernel::Literal{0};
  }
  take_known_arms(kernel);
  drop_idle_subscripts(kernel);
  return kernel::simplify(kernel);
}

Kernel piece_of(const Kernel& kernel, int axis, int64_t begin, int64_t end) {
  Dims extents = kernel::extents_of(kernel);
  extents[axis] = end - begin;
  Position old_from_new = identity_position(extents);
  old_from_new[axis] = old_from_new[axis] + begin;
  Kernel piece = kernel::map_expressions(kernel, [&](const Expr& e) { return at_position(e, old_from_new); });
  piece.rows[axis] = extents[axis];
  return without_dead_arms(std::move(piece));
}

/// Cuts along the first axis where that pays. Gives nothing if there is none.
std::vector<Kernel> cut_at_seams(const Kernel& kernel) {
  constexpr double cycles_to_start_a_piece = 2000;
  const double whole = estimate_cycles(kernel);
  for (int axis = 0; axis < kernel.rows.size(); ++axis) {
    const std::set<int64_t> seams = find_seams(kernel, axis);
    double cycles = cycles_to_start_a_piece * static_cast<double>(seams.size() - 1);
    if (seams.size() == 2 || cycles > whole) continue;
    std::vector<Kernel> pieces;
    for (auto begin = seams.begin(), end = std::next(begin); end != seams.end(); begin = end++) {
      pieces.push_back(piece_of(kernel, axis, *begin, *end));
      cycles += estimate_cycles(pieces.back());
    }
    if (cycles < 0.8 * whole) return pieces;
  }
  return {};
}

}  // namespace

std::vector<Kernel> specialize(const Kernel& kernel, const Sizes& sizes) {
  if (element_count(evaluate(kernel.rows, sizes)) == 0) return {};
  Kernel fixed = kernel;
  if (element_count(evaluate(kernel.columns, sizes)) == 0) drop_columns(fixed);
  fixed = without_dead_arms(kernel::map_expressions(fixed, [&](const Expr& e) { return with_sizes(e, sizes); }));

  // An arm may be a Concat itself, along another axis.
  std::vector<Kernel> pieces;
  std::vector<Kernel> pending = {std::move(fixed)};
  while (!pending.empty()) {
    Kernel piece = std::move(pending.back());
    pending.pop_back();
    std::vector<Kernel> parts = cut_at_seams(piece);
    if (parts.empty())
      pieces.push_back(split_if_faster(piece.columns.empty() ? piece : without_dead_arms(unroll_few_columns(piece))));
    std::move(parts.rbegin(), parts.rend(), std::back_inserter(pending));
  }
  return pieces;
}

double estimate_cycles(const Kernel& kernel) {
  double cycles = 0.2 * static_cast<double>(kernel.body.size());
  for (const Expr& extent : kernel::extents_of(kernel)) cycles *= static_cast<double>(*extent.constant());
  return cycles;
}

}  // namespace ingot::cpu
