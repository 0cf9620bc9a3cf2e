#pragma once

#include "kernel/kernel.h"

namespace ingot::cpu {

/// How a kernel's positions are cut into blocks that fit the L1 cache.
///
/// A block is some *lines* of some *lanes*. Lanes are neighbours along one axis, a row or a column, and each line is
/// a position along the other row axes. A *sweep* steps a block through whatever remains of the columns.
struct Blocking {
  /// An axis's coordinate is `number / divisor % extent`, for the number of a line or of a step in a sweep.
  struct Axis {
    int64_t extent = 1;
    int64_t divisor = 1;
    bool is_column = false;
  };

  std::vector<Axis> axes;
  int lane_axis = -1;  ///< None where the kernel has no axes.
  int64_t lane_count = 1;
  int64_t line_count = 1;
  int64_t column_positions = 1;  ///< Along the columns other than the lane axis.
  int64_t block_lanes = 1;
  int64_t block_lines = 1;

  bool lanes_are_columns() const { return lane_axis < 0 || axes[lane_axis].is_column; }
  /// Whether starting a loop for each line costs less than copying the lines together.
  bool has_long_lines() const { return block_lanes >= 96; }
  int64_t lane_blocks() const;
  int64_t sweep_steps() const { return column_positions * (lanes_are_columns() ? lane_blocks() : 1); }
};

/// These two take a specialised kernel.
Blocking choose_blocking(const kernel::Kernel& kernel, int threads);
/// Rough cycles for each position, in the best blocking.
double cycles_per_position(const kernel::Kernel& kernel);

/// Tells what changes along some axes of a specialised kernel, which are all rows or all columns.
class AxisDependence {
 public:
  AxisDependence(const kernel::Kernel& kernel, std::vector<int> axes);

  bool varies(kernel::Register r) const { return varies_[r]; }
  bool varies(const Expr& e) const;
  /// The terms of `e` that do not vary.
  Expr fixed_part(const Expr& e) const;
  /// For one axis. Unset where `e` is no linear function of it, or reads a datum that changes along it.
  std::optional<int64_t> stride(const Expr& e) const;

 private:
  bool reads_varying_data(const Expr& e) const;

  std::vector<int> axes_;
  std::vector<bool> varies_;
};

}  // namespace ingot::cpu
