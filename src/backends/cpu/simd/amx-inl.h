// GEMM on Intel's AMX, in assembly, since intrinsics would need a target of their own. Included only for AVX-512.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE::amx {

/// Registers 0 to 3 hold two by two tiles of accumulators, 4 and 5 those of A, and 6 and 7 those of B.
constexpr int first_left = 4;
constexpr int first_right = 6;

struct alignas(64) Configuration {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

inline void configure() {
  static constexpr Configuration whole_tiles;
  asm volatile("ldtilecfg %0" : : "m"(whole_tiles));
}

inline void release() {
  asm volatile("tilerelease");
}

template <int tile>
HWY_INLINE void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
}

template <int tile>
HWY_INLINE void store_tile(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(tile) : "memory");
}

template <Multiplier multiplier, int sums, int left, int right>
HWY_INLINE void multiply_tile() {
  if constexpr (takes_bf16(multiplier)) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
  } else {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
  }
}

/// Spreads the fetch of the next panel over the steps of this one.
struct Lookahead {
  const char* next;
  const char* end;
  int64_t lines_per_step;

  HWY_INLINE void step() {
    for (int64_t line = 0; line < lines_per_step && next < end; ++line, next += 64) __builtin_prefetch(next, 0, 2);
  }
};

/// One or two tiles `down` from row `first`, by one or two `across` from `column`.
template <Multiplier multiplier, bool two_down, bool two_across>
void multiply_tiles(const DotGemm& gemm, int64_t first, int64_t column, Lookahead& lookahead, Rows<float> results) {
  const int64_t strip = gemm.panel_lines * lanes;
  const int32_t* right = gemm.panel + gemm.panel_lines * column;
  load_tile<0>(right, 0);
  if (two_across) load_tile<1>(right + strip, 0);
  if (two_down) load_tile<2>(right, 0);
  if (two_down && two_across) load_tile<3>(right + strip, 0);
  right += lanes;

  Lookahead upcoming = lookahead;
  const int64_t stride = gemm.row_stride;
  const uint8_t* left = gemm.rows[first];
  for (const uint8_t* end = left + gemm.segments[0].length; left != end;
       left += amx_row_bytes, right += amx_rows * lanes) {
    load_tile<first_left>(left, stride);
    load_tile<first_right>(right, amx_row_bytes);
    multiply_tile<multiplier, 0, first_left, first_right>();
    if (two_across) {
      load_tile<first_right + 1>(right + strip, amx_row_bytes);
      multiply_tile<multiplier, 1, first_left, first_right + 1>();
    }
    if (two_down) {
      load_tile<first_left + 1>(left + amx_rows * stride, stride);
      multiply_tile<multiplier, 2, first_left + 1, first_right>();
    }
    if (two_down && two_across) multiply_tile<multiplier, 3, first_left + 1, first_right + 1>();
    upcoming.step();
  }
  lookahead = upcoming;

  const int64_t result_bytes = results.stride * quad_bytes;
  store_tile<0>(results[0], result_bytes);
  if (two_across) store_tile<1>(results[0] + lanes, result_bytes);
  if (two_down) store_tile<2>(results[amx_rows], result_bytes);
  if (two_down && two_across) store_tile<3>(results[amx_rows] + lanes, result_bytes);
}

template <Multiplier multiplier, int panel_width>
void multiply(const DotGemm& gemm) {
  constexpr int64_t side = 2 * amx_rows;
  // Prefetches and the loads of tiles compete for the same few buffers.
  constexpr int64_t most_lines_per_step = 16;
  constexpr decltype(&multiply_tiles<multiplier, true, true>) functions[2][2] = {
      {multiply_tiles<multiplier, false, false>, multiply_tiles<multiplier, false, true>},
      {multiply_tiles<multiplier, true, false>, multiply_tiles<multiplier, true, true>}};

  const int64_t rows = std::ssize(gemm.rows);
  const int64_t steps = ceil_div(rows, side) * ceil_div(gemm.columns, side) * gemm.segments[0].length / amx_row_bytes;
  const auto* next = reinterpret_cast<const char*>(gemm.upcoming.data());
  const auto bytes = static_cast<int64_t>(gemm.upcoming.size_bytes());
  Lookahead lookahead = {next, next + bytes, std::min(most_lines_per_step, ceil_div(bytes, 64 * steps))};

  configure();
  alignas(64) float accumulators[side * panel_width];
  for (int64_t first = 0; first < rows; first += side) {
    const int64_t height = std::min(side, rows - first);
    const QuantizedDestination to = gemm.to.from(first, 0);
    prefetch_rows(to, height, gemm.columns);
    for (int64_t column = 0; column < gemm.columns; column += side) {
      functions[height > amx_rows][gemm.columns - column > lanes](gemm, first, column, lookahead,
                                                                  {accumulators + column, panel_width});
    }
    for (int64_t row = 0; row < height && !takes_bf16(multiplier); ++row) {
      for (int64_t column = 0; column < gemm.columns; column += lanes) {
        float* sums = accumulators + row * panel_width + column;
        store(hn::ConvertTo(Floats(), hn::BitCast(Integers(), load(sums))), sums);
      }
    }
    int8_loops().finish({accumulators, panel_width}, height, gemm.columns, to);
  }
  release();
}

}  // namespace ingot::cpu::HWY_NAMESPACE::amx
HWY_AFTER_NAMESPACE();
