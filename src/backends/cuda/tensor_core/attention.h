#pragma once

#include <algorithm>

#include "backends/cuda/tensor_core/template_call.h"
#include "backends/cuda/tensor_core/variant.h"

namespace ingot::cuda {

/// An Attention step, and the members that each of its kernels knows.
struct AttentionProblem {
  Expr batches, heads, queries, keys, depth, width;
  Expr period = 1;
  bool causal = false;
  bool has_bias = false;
  bool suits_tensor_cores = false;
  TemplateCall call;

  /// For tensor cores: the bytes of a row in shared memory, as in `HeadLayout`.
  int64_t pitch() const { return round_up(std::max(depth.offset(), width.offset()), 16) * 2 + 16; }
};

// Each gives the variants of its kernel that can run the problem, if any can.

Variants window_variants(const AttentionProblem& problem, const StepOptions& options, const Target& target);
Variants flash_variants(const AttentionProblem& problem, const StepOptions& options, const Target& target);
Variants wgmma_flash_variants(const AttentionProblem& problem, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
