#pragma once

#include <algorithm>

#include "backends/cuda/tensor_core/kernel_config.h"
#include "backends/cuda/tensor_core/template_call.h"

namespace ingot::cuda {

/// An Attention step. `call` holds the problem members that all attention kernels share.
struct AttentionProblem {
  Expr batches, heads, queries, keys, head_dim, v_head_dim;
  Expr bias_period = 1;  ///< Batch b reads the bias of batch b % bias_period.
  bool causal = false;
  bool has_bias = false;
  bool suits_tensor_cores = false;
  TemplateCall call;

  /// For tensor cores: the bytes of a row in shared memory, as in `HeadLayout`.
  int64_t pitch() const { return round_up(std::max(head_dim.offset(), v_head_dim.offset()), 16) * 2 + 16; }
};

// Each lists the configurations of its kernel that can run the problem.

KernelConfigs window_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);
KernelConfigs flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);
KernelConfigs wgmma_flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
