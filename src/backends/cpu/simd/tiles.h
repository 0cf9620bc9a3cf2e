#pragma once

#include <array>
#include <span>

#include "backends/cpu/simd/loops.h"

// The inner loops of fp32 GEMM.

namespace ingot::cpu {

/// The most rows whose accumulators are held in registers at once.
constexpr int tile_rows = 6;

/// A run of consecutive elements, counted from a row's address. A convolution has one for each tap or row of taps.
struct RowSegment {
  int64_t offset = 0;
  int64_t length = 0;
};

/// Memory to fetch into the cache meanwhile, in this order and as far as there is time.
using Upcoming = std::array<std::span<const std::byte>, 5>;

/// Some rows of A, times one panel of B.
struct PanelGemm {
  std::span<const float* const> rows;
  std::span<const RowSegment> segments;  ///< What to read of each row, in order.
  const float* panel = nullptr;  ///< For each element of the segments, `columns` floats padded to whole vectors.
  int64_t columns = 0;           ///< At most `TileLoops::panel_width`.
  Destination to = {};           ///< With no epilogue, the accumulators are stored as they are.
  bool accumulates = false;      ///< Whether to add to what the result holds.
  Upcoming upcoming = {};
  int64_t panel_stride = 0;  ///< If not 0, the panel is a part of B itself, whose rows lie this far apart.
};

struct TileLoops {
  int lanes;
  int panel_width;
  void (*multiply)(const PanelGemm& gemm);
  /// Lays out `k_size` rows of at most `panel_width` columns as a panel.
  void (*pack)(float* panel, const float* b, int64_t k_stride, int64_t column_stride, int64_t k_size, int64_t columns);
};

const TileLoops& tile_loops();

}  // namespace ingot::cpu
