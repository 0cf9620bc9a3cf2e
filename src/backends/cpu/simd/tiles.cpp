#include "backends/cpu/simd/tiles.h"

#include <array>

#include "backends/cpu/simd/targets.h"
#include "base/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// A tile's sums, one row of the panel and one element of a must fit in the registers, of which there are 32 or 16.
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int panel_width = tile_vectors * lanes;

struct Tile {
  const float* const* rows;
  Destination to;
  /// Weights come from memory, so each step of a tile asks for a little of those that are needed next.
  uintptr_t upcoming;
  uintptr_t upcoming_step;
};

template <int rows, int vectors>
void multiply_tile(const PanelProduct& product, const Tile& tile) {
  const Rows<float> result = tile.to.result;
  const int64_t last_lanes = product.columns - (vectors - 1) * lanes;
  Vector sums[rows][vectors];
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      sums[r][v] = splat(0);
      __builtin_prefetch(result[r] + v * lanes, 1);
      if (tile.to.residual.data != nullptr) __builtin_prefetch(tile.to.residual[r] + v * lanes);
    }
  }

  const float* b = product.panel;
  uintptr_t upcoming = tile.upcoming;
  for (const Segment& segment : product.segments) {
    for (int64_t k = segment.offset; k != segment.offset + segment.length; ++k) {
      Vector right[vectors];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) right[v] = load(b + v * lanes);
      b += vectors * lanes;
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
      upcoming += tile.upcoming_step;
#pragma GCC unroll 6
      for (int r = 0; r < rows; ++r) {
        const Vector left = splat(tile.rows[r][k]);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
      }
    }
  }

#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      const int64_t count = v + 1 < vectors ? lanes : last_lanes;
      float* place = result[r] + v * lanes;
      store(product.accumulates ? sums[r][v] + load(place, count) : sums[r][v], place, count);
    }
  }
}

using TileFunction = void (*)(const PanelProduct&, const Tile&);

template <int... shapes>
constexpr std::array<TileFunction, sizeof...(shapes)> tile_functions(std::integer_sequence<int, shapes...>) {
  return {multiply_tile<shapes / tile_vectors + 1, shapes % tile_vectors + 1>...};
}

void multiply(const PanelProduct& product) {
  static constexpr auto functions = tile_functions(std::make_integer_sequence<int, tile_rows * tile_vectors>());
  constexpr int64_t cache_line = 64;
  const auto finish = vector_loops().finish;
  const auto rows = static_cast<int64_t>(product.rows.size());
  const int64_t tiles = ceil_div(rows, tile_rows);
  const int64_t vectors = ceil_div(product.columns, lanes);
  int64_t depth = 0;
  for (const Segment& segment : product.segments) depth += segment.length;
  const auto upcoming_bytes = static_cast<int64_t>(product.upcoming.size_bytes());
  const int64_t step = std::min(cache_line, ceil_div(upcoming_bytes, std::max<int64_t>(1, tiles * depth)));
  const auto upcoming = reinterpret_cast<uintptr_t>(step > 0 ? product.upcoming.data() : product.panel);

  // Tiles are of even height, since a low one cannot keep the multipliers busy.
  for (int64_t t = 0, row = 0; t < tiles; ++t) {
    const int64_t height = rows / tiles + (t < rows % tiles ? 1 : 0);
    const Tile tile = {&product.rows[row], product.to.from(row, 0), upcoming + t * depth * step,
                       static_cast<uintptr_t>(step)};
    functions[(height - 1) * tile_vectors + vectors - 1](product, tile);
    if (tile.to.epilogue != nullptr) {
      finish({tile.to.result.data, tile.to.result.stride}, height, product.columns, tile.to);
    }
    row += height;
  }
}

void pack(float* panel, const float* b, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns) {
  const int64_t width = round_up(columns, lanes);
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t n = 0; n < columns; n += lanes) {
        store(load(b + k * depth_stride + n, columns - n), panel + k * width + n);
      }
    }
    return;
  }
  // A transposition, in strips that stay in the first cache.
  constexpr int64_t strip = 32;
  for (int64_t first = 0; first < depth; first += strip) {
    const int64_t end = std::min(depth, first + strip);
    for (int64_t k = first; k < end; ++k) store(splat(0), panel + (k + 1) * width - lanes);
    for (int64_t n = 0; n < columns; ++n) {
      for (int64_t k = first; k < end; ++k) panel[k * width + n] = b[k * depth_stride + n * column_stride];
    }
  }
}

template <int count>
HWY_INLINE void depthwise_rows(const float* const* rows, std::span<const int64_t> taps, const float* weights,
                               int64_t channels, Rows<float> result) {
  for (int64_t c = 0; c < channels; c += lanes) {
    Vector sums[count];
    for (int r = 0; r < count; ++r) sums[r] = splat(0);
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      const Vector weight = load(weights + tap * channels + c, channels - c);
      for (int r = 0; r < count; ++r)
        sums[r] = hn::MulAdd(load(rows[r] + taps[tap] + c, channels - c), weight, sums[r]);
    }
    for (int r = 0; r < count; ++r) store(sums[r], result[r] + c, channels - c);
  }
}

void depthwise(std::span<const float* const> rows, std::span<const int64_t> taps, const float* weights,
               int64_t channels, Rows<float> sums) {
  size_t row = 0;
  for (; row + tile_rows <= rows.size(); row += tile_rows) {
    depthwise_rows<tile_rows>(&rows[row], taps, weights, channels, sums.from(row, 0));
  }
  for (; row < rows.size(); ++row) depthwise_rows<1>(&rows[row], taps, weights, channels, sums.from(row, 0));
}

}  // namespace

TileLoops make_tile_loops() {
  return {lanes, panel_width, multiply, pack, depthwise};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_tile_loops);

const TileLoops& tile_loops() {
  static const TileLoops loops = HWY_DYNAMIC_DISPATCH(make_tile_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
