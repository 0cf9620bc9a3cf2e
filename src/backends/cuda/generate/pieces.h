#pragma once

#include "backends/cuda/generate/schedule.h"

namespace ingot::cuda {

/// An array in a step's workspace, as an operand that follows the step's own.
struct Scratch {
  int input = 0;
  int output = 0;

  kernel::Load load(const Expr& offset) const { return {input, offset}; }
  kernel::Store store(const Expr& offset, Register value) const { return {output, offset, value}; }
};

/// Runs a problem as several kernels, which pass values through the workspace.
class Pieces {
 public:
  explicit Pieces(const Problem& problem) : problem_(problem), step_(problem.step()) {}

  Scratch add_scratch(DataType type, const Expr& elements);
  /// Appends the piece with its best schedule, unless it stores nothing. `prefix` makes its name unique.
  void add(const kernel::Kernel& piece, const std::string& prefix, Recipe& recipe) const;

 private:
  const Problem& problem_;
  Step step_;
  std::vector<Expr> byte_offsets_;
  Expr workspace_bytes_;
};

}  // namespace ingot::cuda
