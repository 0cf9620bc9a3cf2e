#pragma once

#include "backends/cpu/queue.h"
#include "backends/cpu/routines/panels.h"
#include "backends/cpu/simd/dot_tiles.h"
#include "base/half.h"

// The two GEMMs of an attention head, in each type. `memory` is a thread's own, and holds what was packed.

namespace ingot::cpu {

constexpr int64_t most_block_queries = 64;

struct HeadSizes {
  int64_t keys = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
};

class FloatProducts {
 public:
  using Element = float;
  static constexpr RowBlocks::Tiling tiling = {9 * tile_rows};

  explicit FloatProducts(const HeadSizes& sizes);

  size_t bytes() const { return layout_.bytes(); }
  void pack(Rows<const float> k, Rows<const float> v, void* memory) const;
  /// Each of these covers the first `keys` keys, or more. The rows of `scores` are padded to whole vectors.
  void score(Rows<const float> q, int64_t queries, int64_t keys, Rows<float> scores, void* memory) const;
  void weigh(Rows<const float> scores, int64_t queries, int64_t keys, Rows<float> result, void* memory) const;

 private:
  MatrixLayout keys_;
  MatrixLayout values_;
  WorkspaceLayout layout_;
  size_t values_offset_ = 0;
};

/// As `FloatProducts`. The softmax's weights are rounded to bf16 too.
class BFloat16Products {
 public:
  using Element = BFloat16;
  static constexpr RowBlocks::Tiling tiling = {most_block_queries, amx_rows, 1, true};

  explicit BFloat16Products(const HeadSizes& sizes);

  size_t bytes() const { return layout_.bytes(); }
  void pack(Rows<const BFloat16> k, Rows<const BFloat16> v, void* memory) const;
  void score(Rows<const BFloat16> q, int64_t queries, int64_t keys, Rows<float> scores, void* memory) const;
  void weigh(Rows<const float> scores, int64_t queries, int64_t keys, Rows<BFloat16> result, void* memory) const;

 private:
  /// A matrix of that K, as the panels of `DotGemm`.
  struct Panels {
    int64_t k_bytes = 0;
    int64_t columns = 0;
    size_t offset = 0;

    int64_t lines() const { return 1 + k_bytes / quad_bytes; }
    int32_t* from(int64_t column, void* memory) const { return part_at<int32_t>(memory, offset) + column * lines(); }
  };

  int64_t padded_bytes(int64_t elements) const;
  Panels add_panels(int64_t k_size, int64_t columns);
  Rows<uint8_t> left_rows(const Panels& right, void* memory) const;
  void pack_left(Rows<const BFloat16> rows, int64_t count, void* memory) const;
  void multiply(const Panels& right, int64_t rows, int64_t k_bytes, int64_t columns, TypedRows<uint8_t> result,
                void* memory) const;

  HeadSizes sizes_;
  Multiplier multiplier_;
  WorkspaceLayout layout_;
  Panels keys_;
  Panels values_;
  size_t left_offset_ = 0;
};

}  // namespace ingot::cpu
