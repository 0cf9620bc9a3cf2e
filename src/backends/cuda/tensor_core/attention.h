#pragma once

#include <algorithm>

#include "backends/cuda/tensor_core/kernel_config.h"
#include "backends/cuda/tensor_core/template_call.h"

namespace ingot::cuda {

/// An Attention step. `call` holds the problem members that all attention kernels share.
struct AttentionProblem {
  Expr batches, heads, queries, keys, head_dim;
  Expr v_head_dim;       ///< Of one slice, on tensor cores.
  int64_t v_slices = 1;  ///< Values too wide for the registers are cut into slices, along the grid's y.
  Expr bias_period = 1;  ///< Batch b reads the bias of batch b % bias_period.
  bool causal = false;
  bool has_bias = false;
  bool generates_bias = false;
  bool bias_is_mask = false;
  bool bias_varies_by_head = true;
  bool bias_varies_by_query = true;
  bool suits_tensor_cores = false;
  int element_bytes = 2;
  std::vector<View> operands = {};  ///< q, k and v.
  TemplateCall call;

  /// For tensor cores: the bytes of a row in shared memory, as in `HeadLayout`.
  int64_t pitch() const { return round_up(std::max(head_dim.offset(), v_head_dim.offset()), 16) * element_bytes + 16; }
  /// Whether the bias of a tile takes registers during its MMAs; see `ScoreMask`.
  bool holds_bias(bool skips_tiles) const {
    return has_bias && !skips_tiles && !(generates_bias && bias_varies_by_query);
  }
  /// Whether a kernel can be compiled for the one tile of keys at which all its blocks end.
  bool has_fixed_last_tile(bool skips_tiles) const { return keys.is_constant() && !causal && !skips_tiles; }
};

/// How a flash kernel's blocks cover the scores.
struct ScoreTiling {
  int64_t queries, keys;
  /// A first kernel finds the bounds of the bias in each tile; see kernels/attention_bias.cuh.
  bool skips_tiles;

  /// The values of `skips_tiles` that are worth trying.
  static std::vector<bool> skipping_choices(const AttentionProblem& problem, const StepOptions& options);
  const char* suffix() const { return skips_tiles ? "_skipping" : ""; }
  /// Corrects an estimate for skipping.
  double cycles(const AttentionProblem& problem, double without_skipping) const;
  /// Completes `call`.
  Recipe recipe(const AttentionProblem& problem, TemplateCall call, const std::string& header, const KernelCall& launch,
                int min_blocks) const;
};

// Each lists the configurations of its kernel that can run the problem.

KernelConfigs window_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);
KernelConfigs wgmma_pipelined_configs(const AttentionProblem& problem, const StepOptions& options,
                                      const Target& target);
KernelConfigs split_key_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);
KernelConfigs flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);
KernelConfigs wgmma_flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
