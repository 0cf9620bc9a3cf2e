#pragma once

#include <limits>
#include <optional>

#include "kernel/kernel.h"

// Analysis and simplification of index expressions.

namespace ingot::kernel {

bool uses_data(const Expr& e);
/// Leaves out a guard that is there already, or that always holds.
void add_guard(std::vector<Expr>& guards, const Expr& guard);

/// Whether different values of the indices along `axes` provably give different positions.
bool is_injective(const Position& position, const std::vector<int>& axes);

/// One axis as two, of which the second has the extent `inner`.
struct Split {
  int axis = 0;
  Expr inner;
};

/// The splits that might take a division out of `e`.
std::vector<Split> splits_for(const Expr& e, const Dims& extents);
/// Applies a split to `extents`, and gives the old indices in terms of the new.
Position split_axis(Dims& extents, const Split& split);
/// Splits axes wherever that takes divisions out of the kernel, so that more of its accesses are plain strides.
Kernel split_axes(Kernel kernel);

/// A back end's rule: the split that it wants for a quotient or a remainder, if any.
using SplitRule = std::optional<Split> (*)(const Atom& division);
/// Which of two nested divisions a rule is asked about first.
enum class SplitOrder { outermost_first, innermost_first };

/// Applies the first split that `rule` gives, over and over until it gives none. A split must divide its axis.
Kernel split_axes(Kernel kernel, SplitRule rule, SplitOrder order, int most_splits = std::numeric_limits<int>::max());

}  // namespace ingot::kernel
