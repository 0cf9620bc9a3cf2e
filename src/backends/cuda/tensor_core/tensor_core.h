#pragma once

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// Attention steps. The last tactic is plain, and takes any of them on any GPU.
extern const KernelFamily attention_kernels;

/// MatMul and Conv steps, as GEMMs with fused epilogues.
extern const KernelFamily gemm_kernels;

/// Joint steps. The last tactic runs the parts one after the other.
extern const KernelFamily joint_kernels;

/// Recurrent steps. The last tactic takes any of them on any GPU.
extern const KernelFamily recurrent_kernels;
/// Linear and CachedAttention steps. The last tactic of each is plain.
extern const KernelFamily linear_kernels;
extern const KernelFamily cached_attention_kernels;

/// Whether the tactic needs sm_90's `wgmma`.
bool is_for_hopper(const Tactic& tactic);
/// Whether its kernel wins most steps when timed. Without timings, such a tactic is preferred to a library's.
bool usually_wins(const Tactic& tactic);

/// Looks for overflow in the float16 result of a library's kernel, which did all of the step but `rest`.
Recipe overflow_scan_recipe(const Step& step, const Epilogue& rest);
/// Applies a quantized step's whole epilogue to the 32-bit sums that a library has left in the workspace.
Recipe quantized_sums_recipe(const Step& step);

}  // namespace ingot::cuda
