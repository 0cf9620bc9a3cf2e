#pragma once

#include "backends/cuda/generate/schedule.h"

namespace ingot::cuda {

/// How a reduction kernel maps to threads. A team is the threads that reduce together: it takes one row if the lanes
/// run along columns, else a vector of rows.
struct Teams {
  VectorLanes lanes;
  int size = 1;                 ///< Threads in a team: a power of two, or whole warps.
  int per_block = 1;            ///< Teams in a block. It is 1 for teams that span warps and are not interleaved.
  bool is_interleaved = false;  ///< Neighbouring threads take neighbouring rows, not neighbouring columns.
  int items = 1;                ///< The columns, or vectors of them, that a thread takes at a time.
  bool holds_row = false;       ///< The row fits in registers, so it is loaded once for all passes.
  bool holds_weights = false;   ///< Loads `row_weights` before the PDL wait: sooner, but in more registers.
};

/// For each instruction, the pass over the row in which its operands are ready: a Fold is ready after its own.
std::vector<int> number_passes(const kernel::Kernel& kernel);

/// The Loads of constants that differ between columns but not between rows, such as a LayerNorm's scale.
Registers row_weights(const Problem& problem);

void write_reduction(const Problem& problem, const Teams& teams, Recipe& recipe);

}  // namespace ingot::cuda
