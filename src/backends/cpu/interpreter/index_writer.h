#pragma once

#include "backends/cpu/interpreter/block_writer.h"

namespace ingot::cpu {

/// Writes the operations that compute index expressions, each as seldom as its variables allow.
class IndexWriter {
 public:
  /// `registers` has the slot of each register, and so of each datum.
  IndexWriter(const kernel::Kernel& kernel, BlockWriter& writer, const std::vector<Slot>& registers);

  /// As int64.
  Slot value_of(const Expr& e);

  bool is_linear(const Expr& e) const { return along_lanes_.stride(e).has_value(); }
  bool are_linear(const std::vector<Expr>& all) const;
  /// These two take linear expressions.
  Linear linear(const Expr& e);
  Bounds bounds_of(const std::vector<Expr>& conditions);

  /// Whether all the conditions hold, as booleans. No slot if there are none.
  Slot mask_of(const std::vector<Expr>& conditions);
  /// `inside` where all the conditions hold, which are linear.
  Slot choose(const std::vector<Expr>& conditions, Slot inside, Slot outside);
  /// Its offsets are only the terms that change along the lanes, so that lines can often share them.
  block::Gather gather(const kernel::Load& load);

 private:
  Slot value_of(const Atom& atom);
  Slot value_of(const Term& term);
  Slot sum_of(const Expr& e);
  Slot ramp(Linear value);
  Slot apply(Function function, Slot a, Slot b);

  BlockWriter& writer_;
  const std::vector<Slot>& registers_;
  AxisDependence along_lanes_;
  std::map<Expr, Slot, FormLess> known_;
};

/// Whether the lanes of a line may fall on both sides of the bounds.
bool cut_lines(const Bounds& bounds);

}  // namespace ingot::cpu
