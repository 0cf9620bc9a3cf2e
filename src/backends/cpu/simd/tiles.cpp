#include "backends/cpu/simd/tiles.h"

#include <array>

#include "backends/cpu/simd/targets.h"
#include "base/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// A tile's accumulators, one row of the panel and one element of A must fit in the 32 or 16 registers.
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int panel_width = tile_vectors * lanes;

/// Each step of a tile prefetches a little of what is upcoming.
struct Prefetcher {
  uintptr_t address = 0;
  uintptr_t step = 0;
  uintptr_t end = 0;
  std::span<const std::span<const std::byte>> rest;

  /// Only between tiles, so a span's last tile fetches on beyond its end.
  HWY_INLINE void leave_finished_span() {
    for (; address >= end && !rest.empty(); rest = rest.subspan(1)) {
      if (rest[0].empty()) continue;
      address = reinterpret_cast<uintptr_t>(rest[0].data());
      end = address + rest[0].size();
    }
    if (address >= end) step = 0;
  }
};

/// The rows from `first` on, in tiles of one height.
struct TileRun {
  int64_t first;
  int64_t end;
};

template <int rows, int vectors, typename Visitor>
HWY_INLINE void for_each_accumulator(Vector (&accumulators)[rows][vectors], Visitor visit) {
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) visit(accumulators[r][v], r, v * lanes);
  }
}

// With masks, a tile may end in a part of a vector at no cost.
#if HWY_MEM_OPS_MIGHT_FAULT
constexpr bool takes_ragged_tiles = false;

HWY_INLINE Vector load_part(const float* from, int64_t /*count*/) {
  return load(from);
}

HWY_INLINE void store_part(Vector value, float* to, int64_t /*count*/) {
  store(value, to);
}
#else
constexpr bool takes_ragged_tiles = true;

HWY_INLINE Vector load_part(const float* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
}

HWY_INLINE void store_part(Vector value, float* to, int64_t count) {
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
}
#endif

/// The lanes that a tile has in the vector at that column. Only the last one may be short.
template <int vectors>
HWY_INLINE int64_t lanes_at(int column, int64_t columns) {
  return column < (vectors - 1) * lanes ? lanes : columns - column;
}

template <int rows, int vectors>
HWY_INLINE void add_rows(Vector (&accumulators)[rows][vectors], Rows<const float> terms, int64_t columns) {
  for_each_accumulator(accumulators, [&](Vector& accumulator, int r, int column) HWY_ATTR {
    accumulator += load_part(terms[r] + column, lanes_at<vectors>(column, columns));
  });
}

/// Whether the epilogue is cheap enough to be worth having in each kind of tile.
bool fits_registers(const Epilogue& epilogue) {
  using Kind = Activation::Kind;
  const Kind kind = epilogue.activation.kind;
  return kind == Kind::none || kind == Kind::relu || kind == Kind::leaky_relu || kind == Kind::clip ||
         kind == Kind::hard_swish;
}

template <Activation::Kind kind, int rows, int vectors>
HWY_INLINE void activate(Vector (&accumulators)[rows][vectors], const Activation& how) {
  for_each_accumulator(accumulators, [&](Vector& accumulator, int, int)
                                         HWY_ATTR { accumulator = math::activate<kind>(accumulator, how); });
}

template <int rows, int vectors>
HWY_INLINE void finish_in_registers(Vector (&accumulators)[rows][vectors], const Destination& to, int64_t columns) {
  using Kind = Activation::Kind;
  const Epilogue& epilogue = *to.epilogue;
  const Activation activation = epilogue.activation;
  if (to.bias != nullptr) add_rows(accumulators, {to.bias, 0}, columns);
  if (epilogue.residual == Epilogue::Residual::before_activation) add_rows(accumulators, to.residual, columns);
  switch (activation.kind) {
    case Kind::relu: activate<Kind::relu>(accumulators, activation); break;
    case Kind::leaky_relu: activate<Kind::leaky_relu>(accumulators, activation); break;
    case Kind::clip: activate<Kind::clip>(accumulators, activation); break;
    case Kind::hard_swish: activate<Kind::hard_swish>(accumulators, activation); break;
    default: break;
  }
  if (epilogue.residual == Epilogue::Residual::after_activation) add_rows(accumulators, to.residual, columns);
}

/// Takes only an epilogue that fits the registers.
template <int rows, int vectors>
void multiply_tiles(const PanelGemm& gemm, const Destination& destination, TileRun run, Prefetcher& prefetcher) {
  const int64_t columns = gemm.columns;
  const int64_t right_step = gemm.panel_stride != 0 ? gemm.panel_stride : vectors * lanes;
  for (int64_t first = run.first; first < run.end; first += rows) {
    const Destination to = destination.from(first - run.first, 0);
    Vector accumulators[rows][vectors];
    for_each_accumulator(accumulators, [&](Vector& accumulator, int r, int column) HWY_ATTR {
      accumulator = splat(0);
      __builtin_prefetch(to.result[r] + column, 1);
    });
    if (to.residual.data != nullptr) {
      for_each_accumulator(accumulators,
                           [&](Vector&, int r, int column) HWY_ATTR { __builtin_prefetch(to.residual[r] + column); });
    }

    const float* left[rows];
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) left[r] = gemm.rows[first + r];
    const float* right = gemm.panel;
    prefetcher.leave_finished_span();
    uintptr_t upcoming = prefetcher.address;
    const uintptr_t upcoming_step = prefetcher.step;
    for (const RowSegment& segment : gemm.segments) {
      for (int64_t k = segment.offset; k != segment.offset + segment.length; ++k, right += right_step) {
        __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
        upcoming += upcoming_step;
        for_each_accumulator(accumulators, [&](Vector& accumulator, int r, int column) HWY_ATTR {
          accumulator = hn::MulAdd(splat(left[r][k]), load(right + column), accumulator);
        });
      }
    }
    prefetcher.address = upcoming;

    if (gemm.accumulates) add_rows(accumulators, {to.result.data, to.result.stride}, columns);
    if (to.epilogue != nullptr) finish_in_registers(accumulators, to, columns);
    for_each_accumulator(accumulators, [&](Vector& accumulator, int r, int column) HWY_ATTR {
      store_part(accumulator, to.result[r] + column, lanes_at<vectors>(column, columns));
    });
  }
}

using TileFunction = void (*)(const PanelGemm&, const Destination&, TileRun, Prefetcher&);

template <int... shapes>
constexpr std::array<TileFunction, sizeof...(shapes)> tile_functions(std::integer_sequence<int, shapes...>) {
  return {multiply_tiles<shapes / tile_vectors + 1, shapes % tile_vectors + 1>...};
}

void multiply_run(const PanelGemm& gemm, int64_t height, TileRun run, Prefetcher& prefetcher) {
  static constexpr auto functions = tile_functions(std::make_integer_sequence<int, tile_rows * tile_vectors>());
  const TileFunction function = functions[(height - 1) * tile_vectors + ceil_div(gemm.columns, lanes) - 1];
  const Epilogue* epilogue = gemm.to.epilogue;
  const bool is_ragged = !takes_ragged_tiles && gemm.columns % lanes != 0;
  if (!is_ragged && (epilogue == nullptr || fits_registers(*epilogue))) {
    return function(gemm, gemm.to.from(run.first, 0), run, prefetcher);
  }

  // Otherwise the accumulators of a few tiles go through a buffer in L1.
  static constexpr Epilogue nothing = {};
  constexpr int64_t buffered = 2 * tile_rows * panel_width;
  alignas(64) float buffer[buffered];
  const Rows<float> accumulators = {buffer, round_up(gemm.columns, lanes)};
  const int64_t most_rows = height * (buffered / (tile_rows * accumulators.stride));
  for (int64_t first = run.first; first < run.end; first += most_rows) {
    const int64_t rows = std::min(most_rows, run.end - first);
    Destination to = gemm.to.from(first, 0);
    if (to.epilogue == nullptr) to.epilogue = &nothing;
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t i = 0; i < gemm.columns; i += lanes) {
        __builtin_prefetch(to.result[r] + i, 1);
        if (to.residual.data != nullptr) __builtin_prefetch(to.residual[r] + i);
        if (gemm.accumulates) store(load(to.result[r] + i, gemm.columns - i), accumulators[r] + i);
      }
    }
    function(gemm, {accumulators}, {first, first + rows}, prefetcher);
    vector_loops().finish({buffer, accumulators.stride}, rows, gemm.columns, to);
  }
}

void multiply(const PanelGemm& gemm) {
  constexpr int64_t cache_line = 64;
  const auto rows = static_cast<int64_t>(gemm.rows.size());
  const int64_t tiles = ceil_div(rows, tile_rows);
  int64_t k_size = 0;
  for (const RowSegment& segment : gemm.segments) k_size += segment.length;
  int64_t upcoming_bytes = 0, fetching_tiles = tiles + 1;
  for (const auto span : gemm.upcoming) {
    upcoming_bytes += std::ssize(span);
    fetching_tiles -= span.empty() ? 0 : 1;
  }
  const int64_t step = std::min(cache_line, ceil_div(upcoming_bytes, std::max<int64_t>(1, fetching_tiles * k_size)));
  Prefetcher prefetcher = {reinterpret_cast<uintptr_t>(gemm.panel), static_cast<uintptr_t>(step), 0, gemm.upcoming};

  // Tiles are of nearly equal height, since a short one cannot keep the multipliers busy.
  const int64_t height = rows / tiles;
  const int64_t in_taller_tiles = rows % tiles * (height + 1);
  if (in_taller_tiles > 0) multiply_run(gemm, height + 1, {0, in_taller_tiles}, prefetcher);
  multiply_run(gemm, height, {in_taller_tiles, rows}, prefetcher);
}

void pack(float* panel, const float* b, int64_t k_stride, int64_t column_stride, int64_t k_size, int64_t columns) {
  const int64_t width = round_up(columns, lanes);
  if (column_stride == 1) {
    for (int64_t k = 0; k < k_size; ++k) {
      for (int64_t n = 0; n < columns; n += lanes) {
        store(load(b + k * k_stride + n, columns - n), panel + k * width + n);
      }
    }
    return;
  }
  for (int64_t n = 0; n < columns; n += lanes) {
    const float* corner = b + n * column_stride;
    const int64_t present = std::min<int64_t>(lanes, columns - n);
    int64_t k = 0;
    if (k_stride == 1) {
      for (; k + quad <= k_size; k += quad) {
        transpose_quads({corner + k, column_stride}, present, {panel + k * width + n, width}, lanes);
      }
    }
    for (; k < k_size; ++k) {
      for (int64_t i = 0; i < lanes; ++i) {
        panel[k * width + n + i] = i < present ? corner[k * k_stride + i * column_stride] : 0;
      }
    }
  }
}

}  // namespace

TileLoops make_tile_loops() {
  return {lanes, panel_width, multiply, pack};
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
