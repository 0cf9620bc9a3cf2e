#pragma once

#include "backends/cpu/routines/panels.h"
#include "backends/cpu/simd/byte_tiles.h"

namespace ingot::cpu {

/// The depth of a product as runs of elements that adjoin in a. Each is padded to whole quads, with weights of 0.
struct ByteRuns {
  int64_t count = 1;
  int64_t length = 0;
  int64_t taps_each = 1;

  /// For a step whose weights are fixed.
  explicit ByteRuns(const Step& step);

  int64_t padded_length() const;
  int64_t padded_depth() const { return count * padded_length(); }
};

/// Constant int8 matrices as the panels of `BytePanelProduct`, stored in the order in which they are used.
class BytePanels {
 public:
  /// The sums start so as to take `offset` off each element of a.
  BytePanels(const MatrixLayout& layout, const ByteRuns& runs, const int8_t* matrices, int offset);

  int64_t count() const;
  int64_t first_column(int64_t panel) const { return std::min(layout_.columns, panel * byte_loops().panel_width); }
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
  ByteRuns runs_;
  int64_t lines_;
  int64_t padded_columns_;
  std::shared_ptr<void> storage_;
};

}  // namespace ingot::cpu
