#pragma once

#include "backends/cuda/tensor_core/gemm_problem.h"

// What the Hopper GEMMs share; see kernels/hopper/wgmma_pipeline.cuh.

namespace ingot::cuda {

/// Whether the target has `wgmma` for these operands, and their rows suit TMA.
bool has_wgmma_for(const GemmProblem& gemm, const Target& target);
/// Whether TMA can also load a whole K tile of A, through im2col if need be.
bool suits_wgmma(const GemmProblem& gemm, const Target& target);

/// The parameters of the producer-consumer main loop.
struct WgmmaPipeline {
  /// For a GEMM that suits `wgmma`. The caller sets `stages` and `barriers_at`.
  WgmmaPipeline(const GemmProblem& gemm, int tile_m, int tile_n, int warpgroups);

  GemmTiling tiling;
  int team_warpgroups;  ///< The consumer warpgroups that share a tile.
  int k_bytes;          ///< A K tile's width in bytes, which is also the swizzle.
  int multicast_blocks = 1;
  bool runs_tail = false;
  bool stores_directly = false;  ///< See kernels/hopper/direct_epilogue.cuh.
  int64_t k_tiles;               ///< In all of K.
  int64_t stages = 0;
  int64_t barriers_at = 0;

  static constexpr int barrier_bytes = 512;
  static constexpr int64_t max_stages = 16;

  int64_t stage_bytes() const { return (tiling.m + tiling.n) * k_bytes; }
  int64_t shared_bytes() const { return barriers_at + barrier_bytes; }
  /// The cycles of `wgmma` for one K tile. A small N is bound by reading operands from shared memory.
  double multiply_cycles() const;
  TemplateCall describe(const GemmProblem& gemm) const;
};

/// The shared memory that one column's bias and scale take.
inline int column_param_bytes(const GemmProblem& gemm) {
  return gemm.epilogue.quantized ? 8 : gemm.element_bytes();
}
/// Divides the registers between a producer and the consumer `warpgroups`, and returns the block's threads.
int share_registers(TemplateCall& call, int warpgroups, int accumulators);

/// Boxes of `rows` x `columns` of a view that has stride 1 along its last axis.
TensorMap matrix_map(const View& view, const Address& address, const Expr& rows, int columns);
/// A K tile of B, with the filters in the order that gives each lane `vector` adjacent outputs in every `4 * vector`.
/// The coordinates are k, three zeros, and the filter over `4 * vector`, counted through all batches.
TensorMap permuted_filter_map(const GemmProblem& gemm, const WgmmaPipeline& pipeline, int vector);

}  // namespace ingot::cuda
