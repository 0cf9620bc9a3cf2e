#pragma once

#include "plan/plan.h"

// What schedules ask about a kernel: how large it is, which accesses matter, and how they lie in memory.

namespace ingot::cuda {

using kernel::Register;
using Registers = std::vector<Register>;

/// A Load or a Store.
struct Access {
  Register instruction = 0;
  bool is_store = false;
  bool is_constant = false;
  int element_bytes = 0;
  Expr offset;         ///< From the start of the buffer.
  double traffic = 0;  ///< Roughly, the bytes that it moves at the typical sizes.
};

/// `e` at the typical sizes, with a guess for any size that depends on data.
int64_t typical_value(const Expr& e, const StepOptions& options);

class Problem {
 public:
  /// An axis that the kernel takes apart by a constant divisor can be split, so that its parts can be scheduled.
  enum class AxisSplits { by_divisors, none };

  Problem(const kernel::Kernel& kernel, const Step& step, const StepOptions& options, const Target& target,
          AxisSplits splits = AxisSplits::by_divisors);

  const kernel::Kernel& kernel() const { return kernel_; }
  const Step& step() const { return step_; }
  const StepOptions& options() const { return options_; }
  const Target& target() const { return target_; }
  /// The rows, then the columns.
  const Dims& extents() const { return extents_; }
  const Axes& row_axes() const { return row_axes_; }
  const Axes& column_axes() const { return column_axes_; }
  const std::vector<Access>& accesses() const { return accesses_; }

  int64_t typical(const Expr& e) const { return typical_value(e, options_); }
  int multiprocessors() const { return std::max(target_.multiprocessors, 1); }

  /// Whether neighbours along `axis` are neighbours in memory, for the most part.
  bool is_contiguous(const Access& access, int axis) const;
  /// The one of `axes` along which most of the traffic of `accesses` is contiguous, if any is.
  std::optional<int> contiguous_axis(const std::vector<Access>& accesses, const Axes& axes) const;

 private:
  kernel::Kernel kernel_;
  const Step& step_;
  const StepOptions& options_;
  const Target& target_;
  Dims extents_;
  Axes row_axes_;
  Axes column_axes_;
  std::vector<Access> accesses_;
};

}  // namespace ingot::cuda
