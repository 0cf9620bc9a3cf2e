#pragma once

#include "backends/cpu/routines/panels.h"
#include "backends/cpu/simd/dot_tiles.h"

namespace ingot::cpu {

/// Constant int8 or bf16 matrices as the panels of `DotGemm`, stored in the order in which they are used.
class DotPanels {
 public:
  /// The accumulators' initial values cancel an `offset` that was added to each 8-bit element of A.
  DotPanels(const MatrixLayout& layout, Multiplier multiplier, const void* matrices, int offset);

  /// The length of K, padded with weights of 0 to what the multiplier takes in one step.
  int64_t k_bytes() const { return (lines_ - 1) * quad_bytes; }
  int64_t lines() const { return lines_; }
  int64_t count() const;
  int64_t first_column(int64_t panel) const { return std::min(layout_.columns, panel * dot_loops().panel_width); }
  int64_t columns_in(int64_t panel) const { return first_column(panel + 1) - first_column(panel); }

  /// One matrix serves every batch.
  const int32_t* panel(int64_t batch, int64_t panel) const { return start_of(layout_.batches == 1 ? 0 : batch, panel); }
  /// The panel that is stored after that one, if any.
  std::span<const int32_t> after(int64_t batch, int64_t panel) const;

 private:
  int64_t width_of(int64_t panel) const;
  int32_t* start_of(int64_t batch, int64_t panel) const;
  /// The strip that starts at that column.
  template <typename Packed, typename T>
  void pack(const T* matrices, int offset, int64_t batch, int64_t first);

  MatrixLayout layout_;
  int64_t strip_width_;
  int64_t lines_;
  int64_t padded_columns_;
  std::shared_ptr<void> storage_;
};

}  // namespace ingot::cpu
