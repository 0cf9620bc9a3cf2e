#include "backends/cpu/simd/int8_tiles.h"

#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/targets.h"
#include "base/shape.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/int8_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// As for floats, the accumulators and one line of the panel must fit in the registers.
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int panel_width = tile_vectors * lanes;
/// The rows whose accumulators wait in L1 for the epilogue.
constexpr int64_t group_rows = 4 * tile_rows;

// `dot_accumulate` adds to each lane's accumulator the dot product of its four uint8 in `a` and its four int8 in `b`.

#if HWY_ARCH_X86_64 && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
bool detect_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid_count(7, HWY_TARGET == HWY_AVX3 ? 0 : 1, &eax, &ebx, &ecx, &edx) == 0) return false;
  return (HWY_TARGET == HWY_AVX3 ? ecx >> 11 & 1 : eax >> 4 & 1) != 0;
}

template <Int8Multiplier multiplier>
HWY_INLINE IntVector dot_accumulate(IntVector accumulator, IntVector a, IntVector b) {
  if constexpr (multiplier == Int8Multiplier::vnni) {
    // In assembly, since an intrinsic would need a target of its own for every function that it is inlined into.
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(accumulator.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(accumulator.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return accumulator;
  }
  // vpmaddubsw would take the 8-bit operands directly, but its sums of two products saturate.
  const hn::Repartition<int16_t, Floats> pairs;
  const auto add_pairs = [&](IntVector x, auto y) HWY_ATTR {
#if HWY_TARGET == HWY_AVX3
    accumulator += IntVector{_mm512_madd_epi16(x.raw, y.raw)};
#else
    accumulator += IntVector{_mm256_madd_epi16(x.raw, y.raw)};
#endif
  };
  const IntVector even = hn::Set(Integers(), 0x00ff00ff);
  add_pairs(hn::And(a, even), hn::ShiftRight<8>(hn::ShiftLeft<8>(hn::BitCast(pairs, b))));
  add_pairs(hn::And(hn::ShiftRight<8>(a), even), hn::ShiftRight<8>(hn::BitCast(pairs, b)));
  return accumulator;
}
constexpr Int8Multiplier best_multiplier = Int8Multiplier::vnni;
#else
bool detect_vnni() {
  return false;
}

template <Int8Multiplier>
HWY_INLINE IntVector dot_accumulate(IntVector accumulator, IntVector a, IntVector b) {
  for (int shift = 0; shift < 32; shift += 8) {
    accumulator += hn::And(hn::ShiftRightSame(a, shift), hn::Set(Integers(), 0xff)) *
                   hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift));
  }
  return accumulator;
}
constexpr Int8Multiplier best_multiplier = Int8Multiplier::int16_pairs;
#endif

/// Weights come from memory, so each step of a tile prefetches a little of the next panel.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;
};

/// Returns where prefetching has got to.
template <Int8Multiplier multiplier, int rows, int vectors>
uintptr_t multiply_tile(const Int8PanelGemm& gemm, int64_t first, Prefetcher upcoming, float* results) {
  const int32_t* right = gemm.panel;
  const uint8_t* left[rows];
  IntVector accumulators[rows][vectors];
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
    left[r] = gemm.rows[first + r];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) accumulators[r][v] = hn::LoadU(Integers(), right + v * lanes);
  }
  const RowSegment* segment = gemm.segments.data();
  const RowSegment* const last = &gemm.segments.back();
  // One loop, so that the accumulators stay in the same registers throughout.
  for (int64_t k = segment->offset, end = k + segment->length;;) {
    right += vectors * lanes;
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming.address), 0, 2);
    upcoming.address += upcoming.step;
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
      int32_t quad = 0;
      std::memcpy(&quad, left[r] + k, quad_bytes);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        accumulators[r][v] = dot_accumulate<multiplier>(accumulators[r][v], hn::Set(Integers(), quad),
                                                        hn::LoadU(Integers(), right + v * lanes));
      }
    }
    k += quad_bytes;
    if (HWY_LIKELY(k != end)) continue;
    if (segment++ == last) break;
    k = segment->offset;
    end = k + segment->length;
  }
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      store(hn::ConvertTo(Floats(), accumulators[r][v]), results + r * panel_width + v * lanes);
    }
  }
  return upcoming.address;
}

using TileFunction = uintptr_t (*)(const Int8PanelGemm&, int64_t, Prefetcher, float*);

template <Int8Multiplier multiplier, int... shapes>
constexpr std::array<TileFunction, sizeof...(shapes)> tile_functions(std::integer_sequence<int, shapes...>) {
  return {multiply_tile<multiplier, shapes / tile_vectors + 1, shapes % tile_vectors + 1>...};
}

template <Int8Multiplier multiplier>
void multiply_with(const Int8PanelGemm& gemm) {
  // Without VNNI each operand takes two registers.
  constexpr int most_rows = multiplier == Int8Multiplier::vnni ? tile_rows : 4;
  constexpr int64_t cache_line = 64;
  static constexpr auto functions =
      tile_functions<multiplier>(std::make_integer_sequence<int, most_rows * tile_vectors>());

  const auto rows = static_cast<int64_t>(gemm.rows.size());
  const int64_t tiles = ceil_div(rows, most_rows);
  int64_t steps = 0;
  for (const RowSegment& segment : gemm.segments) steps += tiles * segment.length / quad_bytes;
  const int64_t step = std::min(cache_line, ceil_div(static_cast<int64_t>(gemm.upcoming.size_bytes()), steps));
  Prefetcher upcoming = {reinterpret_cast<uintptr_t>(step > 0 ? gemm.upcoming.data() : gemm.panel),
                         static_cast<uintptr_t>(step)};

  // Tiles are of nearly equal height, since a short one cannot keep the multipliers busy.
  const int64_t low_height = rows / tiles;
  const int64_t in_taller_tiles = rows % tiles * (low_height + 1);
  const int64_t vectors = ceil_div(gemm.columns, lanes);
  alignas(64) float accumulators[group_rows * panel_width];
  for (int64_t first = 0; first < rows;) {
    const QuantizedDestination to = gemm.to.from(first, 0);
    int64_t done = 0;
    while (first + done < rows && done + most_rows <= group_rows) {
      const int64_t height = low_height + (first + done < in_taller_tiles ? 1 : 0);
      for (int64_t row = done; row < done + height; ++row) {
        __builtin_prefetch(to.result[row], 1);
        if (to.residual.data != nullptr) __builtin_prefetch(to.residual[row]);
      }
      const TileFunction tile = functions[(height - 1) * tile_vectors + vectors - 1];
      upcoming.address = tile(gemm, first + done, upcoming, accumulators + done * panel_width);
      done += height;
    }
    requantize::finish({accumulators, panel_width}, done, gemm.columns, to);
    first += done;
  }
}

void multiply(const Int8PanelGemm& gemm, Int8Multiplier multiplier) {
  if (multiplier == Int8Multiplier::vnni) return multiply_with<best_multiplier>(gemm);
  multiply_with<Int8Multiplier::int16_pairs>(gemm);
}

void copy_flipped(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to) {
  const hn::ScalableTag<uint8_t> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  int64_t i = 0;
  for (; i + width <= count; i += width) hn::StoreU(hn::Xor(hn::LoadU(tag, from + i), hn::Set(tag, flip)), tag, to + i);
#if HWY_TARGET == HWY_AVX3
  const auto rest = hn::FirstN(tag, count - i);
  if (i < count) hn::BlendedStore(hn::Xor(hn::MaskedLoad(rest, tag, from + i), hn::Set(tag, flip)), rest, tag, to + i);
#else
  for (; i < count; ++i) to[i] = from[i] ^ flip;
#endif
}

/// fp32 accumulators are exact for up to 514 taps.
template <typename Int8, int count>
HWY_INLINE void depthwise_rows(const uint8_t* const* rows, std::span<const int64_t> taps, Rows<const float> weights,
                               int64_t channel, int64_t present, float* results) {
  Vector accumulators[count];
  for (int r = 0; r < count; ++r) accumulators[r] = splat(0);
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    const Vector weight = load(weights[tap] + channel, present);
#pragma GCC unroll 6
    for (int r = 0; r < count; ++r) {
      accumulators[r] = hn::MulAdd(load_int8<Int8>(rows[r] + taps[tap] + channel, present), weight, accumulators[r]);
    }
  }
  for (int r = 0; r < count; ++r) store(accumulators[r], results + r * panel_width);
}

template <typename Int8>
void depthwise_of(std::span<const uint8_t* const> rows, std::span<const int64_t> taps, Rows<const float> weights,
                  int64_t channels, const QuantizedDestination& to) {
  alignas(64) float accumulators[group_rows * panel_width];
  for (int64_t first = 0; first < std::ssize(rows); first += group_rows) {
    const int64_t height = std::min(group_rows, std::ssize(rows) - first);
    for (int64_t start = 0; start < channels; start += panel_width) {
      const int64_t width = std::min<int64_t>(panel_width, channels - start);
      for (int64_t i = 0; i < width; i += lanes) {
        int64_t r = 0;
        for (; width - i >= lanes && r + tile_rows <= height; r += tile_rows) {
          depthwise_rows<Int8, tile_rows>(&rows[first + r], taps, weights, start + i, lanes,
                                          accumulators + r * panel_width + i);
        }
        for (; r < height; ++r) {
          depthwise_rows<Int8, 1>(&rows[first + r], taps, weights, start + i, width - i,
                                  accumulators + r * panel_width + i);
        }
      }
      requantize::finish({accumulators, panel_width}, height, width, to.from(first, start));
    }
  }
}

void depthwise(std::span<const uint8_t* const> rows, DataType type, std::span<const int64_t> taps,
               Rows<const float> weights, int64_t channels, const QuantizedDestination& to) {
  (type == DataType::int8 ? depthwise_of<int8_t> : depthwise_of<uint8_t>)(rows, taps, weights, channels, to);
}

}  // namespace

Int8Loops make_int8_loops() {
  return {lanes, panel_width, detect_vnni(), multiply, copy_flipped, depthwise, requantize::finish};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_int8_loops);

const Int8Loops& int8_loops() {
  static const Int8Loops loops = HWY_DYNAMIC_DISPATCH(make_int8_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
