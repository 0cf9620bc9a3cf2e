#pragma once

#include "backends/cpu/interpreter/block_program.h"
#include "backends/cpu/queue.h"

namespace ingot::cpu {

/// The blocks that can run independently.
int64_t count_blocks(const Blocking& blocking);

/// Runs one thread's share of the blocks, and tells the queue of a subscript out of range or an overflow.
void run_blocks(const BlockProgram& program, const Operands& operands, Share share, CpuQueue& queue);

}  // namespace ingot::cpu
