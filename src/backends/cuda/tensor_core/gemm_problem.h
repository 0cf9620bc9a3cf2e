#pragma once

#include "backends/cuda/tensor_core/kernel_config.h"
#include "backends/cuda/tensor_core/template_call.h"
#include "base/data_type.h"

namespace ingot::cuda {

/// One spatial axis of a convolution. The defaults stand for an axis that it lacks.
struct WindowAxis {
  Expr in = 1, out = 1, window = 1;
  int64_t stride = 1, dilation = 1;
  Expr pad_begin = 0, pad_end = 0;

  /// How many inputs `outputs` adjacent outputs read. The window must be constant.
  int64_t input_span(int64_t outputs) const { return (outputs - 1) * stride + (window.offset() - 1) * dilation + 1; }
};

/// A MatMul, or a Conv as an implicit GEMM; see kernels/gemm.cuh. The views are all [batches, rows, columns].
struct GemmProblem {
  Expr batches, m, n, k;
  View a, b, out;
  std::optional<View> bias = {}, residual = {};
  Epilogue epilogue = {};
  bool column_params_are_constant = true;  ///< The bias, and any scales and quant params.
  /// Whether tensor cores may round float32 operands to TF32, and keep only 14 bits of a sum of FP8 products.
  bool may_round = false;
  std::optional<KernelWriter::DeviceFunction> tail = {};
  bool may_go_backwards = true;  ///< Not where the kernel adds up results of several tiles.

  /// Set where A is gathered through a window (im2col). The rows of `a` are then the input's pixels, and its columns
  /// the channels of a group.
  bool is_convolution = false;
  bool transposed = false;
  Expr images = 1;
  std::array<WindowAxis, 3> axes = {};  ///< x, y, z: from the innermost.

  DataType element() const { return a.element; }
  /// The size of an element of A, and how many make 16 bytes.
  int element_bytes() const { return static_cast<int>(size_of(element())); }
  int vector_elements() const { return 16 / element_bytes(); }
  bool suits_tensor_cores(const Target& target) const;
  const Expr& channels() const { return a.shape[2]; }
  /// From one pixel of a convolution's input to the next.
  Expr pixel_bytes() const { return element_bytes() * (a.shape[1] == 1 ? batches * channels() : a.strides[1]); }
  /// Whether this is a convolution that is not transposed, over at most two axes, with a constant window.
  bool has_flat_window() const;
  /// Whether the result, the bias and the residual allow accesses of `count` elements.
  bool results_are_aligned(int64_t count) const;
};

/// Nothing for other steps, and for convolutions over more than three axes.
std::optional<GemmProblem> as_gemm(const Step& step);

/// The problem members that all GEMM kernels share, for a kernel that stores `vector` outputs at a time. It leaves out
/// the tail unless the kernel `runs_tail`, which takes an `OutputVector` of `tail_columns`.
TemplateCall describe(const GemmProblem& gemm, int vector, bool runs_tail = false);

/// The threadblock tile.
struct GemmTiling {
  int m = 0, n = 0, k = 0;
  int splits = 1;  ///< Split-K.

  Expr tiles(const GemmProblem& gemm) const;
  /// "128x64" or "64x64_split4".
  std::string name() const;
  void describe(TemplateCall& call) const;
};

/// The GEMM kernel, and with several splits a second kernel that reduces their partial sums from the workspace.
Recipe split_k_recipe(const GemmProblem& gemm, const GemmTiling& tiling, TemplateCall call, KernelCall launch,
                      int min_blocks);
/// Whether splitting that way is worth trying, and keeps to the workspace's limit.
bool may_split_in_workspace(const GemmProblem& gemm, const GemmTiling& tiling, const StepOptions& options,
                            const Target& target);

// Each lists the configurations of its kernel that can run the GEMM.

KernelConfigs wgmma_pingpong_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs wgmma_persistent_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs wgmma_split_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs wgmma_halo_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs patch_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs depthwise_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs mma_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);
KernelConfigs simt_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
