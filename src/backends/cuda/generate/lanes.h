#pragma once

#include "backends/cuda/generate/problem.h"

namespace ingot::cuda {

/// Indices that schedules introduce. They are numbered beyond any kernel's own.
enum Counter { lane_counter = 1 << 20, block_counter, row_counter, position_counter, along_counter, across_counter };

/// A thread works on `width` adjacent elements along `axis` at once. In this folder a lane is one element of that
/// vector, not a thread of a warp.
struct VectorLanes {
  std::optional<int> axis;
  int width = 1;
};

/// The width at which `accesses` take the fewest instructions, up to `widest` lanes and 16 bytes a vector.
VectorLanes choose_lanes(const Problem& problem, std::optional<int> axis, const std::vector<Access>& accesses,
                         int widest);

/// The positions along `axes`, counting each vector as one.
Expr count_vectors(const Problem& problem, const Axes& axes, VectorLanes lanes);
/// Sets the coordinates along `axes` from one counter, which runs fastest along the lanes' axis.
void assign_counter(const Problem& problem, Axes axes, VectorLanes lanes, Counter counter, Position& position);

/// A kernel's body in terms of counters and the lane.
class VectorizedKernel {
 public:
  VectorizedKernel(const Problem& problem, const Position& position, VectorLanes lanes);

  const std::vector<kernel::Instruction>& body() const { return body_; }
  int width() const { return width_; }
  /// Whether the result, or what is stored, differs between lanes.
  bool varies(Register r) const { return varies_[r]; }
  /// Whether one aligned vector serves all lanes of this Load or Store.
  bool is_vector(Register r) const { return is_vector_[r]; }

  static Expr at_first_lane(const Expr& e);

 private:
  bool differs(const Expr& e) const;
  void share_between_lanes(std::vector<Expr>& conditions) const;
  bool fits_vector(const Expr& offset, const View& view) const;

  std::vector<kernel::Instruction> body_;
  int width_;
  std::vector<bool> varies_;
  std::vector<bool> is_vector_;
};

}  // namespace ingot::cuda
