#pragma once

#include "backends/cpu/routines/panels.h"
#include "backends/cpu/simd/int8_tiles.h"

namespace ingot::cpu {

/// The K axis as runs of elements that are contiguous in A. Each is padded to whole quads, with weights of 0.
struct Int8Runs {
  int64_t count = 1;
  int64_t length = 0;
  int64_t taps_each = 1;

  /// For a step whose weights are fixed.
  explicit Int8Runs(const Step& step);

  int64_t padded_length() const;
  int64_t padded_k_size() const { return count * padded_length(); }
};

/// Constant int8 matrices as the panels of `Int8PanelGemm`, stored in the order in which they are used.
class Int8Panels {
 public:
  /// The accumulators' initial values cancel an `offset` that was added to each element of A.
  Int8Panels(const MatrixLayout& layout, const Int8Runs& runs, const int8_t* matrices, int offset);

  int64_t count() const;
  int64_t first_column(int64_t panel) const { return std::min(layout_.columns, panel * int8_loops().panel_width); }
  int64_t columns_in(int64_t panel) const { return first_column(panel + 1) - first_column(panel); }

  /// One matrix serves every batch.
  const int32_t* panel(int64_t batch, int64_t panel) const { return start_of(layout_.batches == 1 ? 0 : batch, panel); }
  /// The panel that is stored after that one, if any.
  std::span<const int32_t> after(int64_t batch, int64_t panel) const;

 private:
  int64_t width_of(int64_t panel) const;
  int32_t* start_of(int64_t batch, int64_t panel) const;
  void pack(const int8_t* matrices, int offset, int64_t batch, int64_t panel);

  MatrixLayout layout_;
  Int8Runs runs_;
  int64_t lines_;
  int64_t padded_columns_;
  std::shared_ptr<void> storage_;
};

}  // namespace ingot::cpu
