#pragma once

#include "backends/cuda/tensor_core/product.h"

// What the two Hopper products share; see kernels/wgmma_pipeline.cuh.

namespace ingot::cuda {

/// Whether the target has `wgmma`, and the copy engine can read and write the product's operands.
bool suits_wgmma(const Product& product, const Target& target);

/// The ring of stages, and those who work on it.
struct WgmmaPipeline {
  /// For a product that suits `wgmma`. The stages and the barriers' place are for the caller to set.
  WgmmaPipeline(const Product& product, int rows, int columns, int groups);

  Tiling tiling;
  int team_groups;
  int span;  ///< A step's depth in bytes.
  int sharers = 1;
  int64_t steps;  ///< For the whole depth.
  int64_t stages = 0;
  int64_t barriers_at = 0;

  static constexpr int barrier_bytes = 512;
  static constexpr int64_t most_stages = 16;

  int64_t stage_bytes() const { return (tiling.rows + tiling.columns) * span; }
  int64_t shared_bytes() const { return barriers_at + barrier_bytes; }
  /// How long a step takes the tensor cores, which a narrow tile starves of operands.
  double multiply_cycles() const;
  TemplateCall describe(const Product& product) const;
};

/// Boxes of `rows` x `columns` of a view that has stride 1 along its last axis.
TensorMap matrix_map(const View& view, const Address& address, const Expr& rows, int columns);

}  // namespace ingot::cuda
