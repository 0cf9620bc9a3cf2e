#pragma once

#include <functional>
#include <memory>

#include "backends/cpu/simd/tiles.h"
#include "plan/plan.h"

namespace ingot::cpu {

/// A batch of right-hand matrices, each `k_size` by `columns`, and where their elements are.
struct MatrixLayout {
  int64_t batches = 1;
  int64_t k_size = 0;
  int64_t columns = 0;
  int64_t batch_stride = 0;
  int64_t k_stride = 0;
  int64_t column_stride = 0;

  int64_t panel_count() const;
  int64_t first_column(int64_t panel) const;
  int64_t columns_in(int64_t panel) const;
  /// `columns_in`, padded to whole vectors.
  int64_t width_of(int64_t panel) const;
  int64_t padded_columns() const;
  int64_t packed_bytes() const { return k_size * padded_columns() * int64_t{sizeof(float)}; }

  /// Packs `count` rows of one panel, from row `first`.
  void pack(const float* matrices, int64_t batch, int64_t panel, int64_t first, int64_t count, float* to) const;
};

/// A MatMul's b, or a Conv's weights with a matrix for each group.
MatrixLayout right_operand(const Step& step, const Sizes& sizes);
/// Gives a b that the whole batch shares a batch of 1, so that it is fixed even if the batch's size is not.
Step with_shared_matrix(Step step);

/// Constant matrices as panels, stored in the order in which they are used.
class PackedPanels {
 public:
  using Filler = std::function<void(int64_t batch, int64_t panel, float* to)>;

  PackedPanels(const MatrixLayout& layout, const float* matrices);
  /// `fill` may be called from several threads.
  PackedPanels(const MatrixLayout& layout, const Filler& fill);

  const float* panel(int64_t batch, int64_t panel) const { return data() + offset_of(batch, panel); }
  /// Up to `count` floats from `place`, which lies within the panels or at their end.
  std::span<const float> from(const float* place, int64_t count) const;

 private:
  float* data() const { return static_cast<float*>(storage_.get()); }
  int64_t offset_of(int64_t batch, int64_t panel) const;

  MatrixLayout layout_;
  std::shared_ptr<void> storage_;
};

/// Cuts rows into blocks of whole tiles, so that the tasks, `tasks_per_block` for each block, share out evenly.
class RowBlocks {
 public:
  struct Tiling {
    int64_t most_rows = 0;
    int64_t rows_per_tile = tile_rows;
    double tiles_per_fetch = 3;    ///< How many tiles are multiplied in the time that a panel takes to arrive.
    bool has_whole_tiles = false;  ///< Whether only the last tile may be short. Otherwise all are equally tall.
  };

  RowBlocks(int64_t rows, const Tiling& tiling, int64_t tasks_per_block, int threads);

  int64_t count() const { return count_; }
  /// `first_row(count())` is the number of rows.
  int64_t first_row(int64_t block) const;
  int64_t rows_in(int64_t block) const { return first_row(block + 1) - first_row(block); }
  int64_t most_rows() const;

 private:
  Tiling tiling_;
  int64_t rows_;
  int64_t tiles_;
  int64_t count_;
};

}  // namespace ingot::cpu
