#include "backends/cpu/simd/byte_tiles.h"

#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/targets.h"
#include "base/shape.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// As for floats, the sums and one line of the panel must fit in the registers.
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int panel_width = tile_vectors * lanes;
/// The rows whose sums wait in the first cache for the epilogue.
constexpr int64_t group_rows = 4 * tile_rows;

// `add_products` adds to each lane's sum the four products of its unsigned bytes in `a` and its signed ones in `b`.

#if HWY_ARCH_X86_64 && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
bool detect_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid_count(7, HWY_TARGET == HWY_AVX3 ? 0 : 1, &eax, &ebx, &ecx, &edx) == 0) return false;
  return (HWY_TARGET == HWY_AVX3 ? ecx >> 11 & 1 : eax >> 4 & 1) != 0;
}

template <ByteMultiplier multiplier>
HWY_INLINE Whole add_products(Whole sum, Whole a, Whole b) {
  if constexpr (multiplier == ByteMultiplier::vnni) {
    // In assembly, since an intrinsic would need a target of its own for every function that it is inlined into.
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
  // vpmaddubsw would take the bytes as they are, but its sums of two products saturate.
  const hn::Repartition<int16_t, Floats> pairs;
  const auto add_pairs = [&](Whole x, auto y) HWY_ATTR {
#if HWY_TARGET == HWY_AVX3
    sum += Whole{_mm512_madd_epi16(x.raw, y.raw)};
#else
    sum += Whole{_mm256_madd_epi16(x.raw, y.raw)};
#endif
  };
  const Whole even = hn::Set(Integers(), 0x00ff00ff);
  add_pairs(hn::And(a, even), hn::ShiftRight<8>(hn::ShiftLeft<8>(hn::BitCast(pairs, b))));
  add_pairs(hn::And(hn::ShiftRight<8>(a), even), hn::ShiftRight<8>(hn::BitCast(pairs, b)));
  return sum;
}
constexpr ByteMultiplier best_multiplier = ByteMultiplier::vnni;
#else
bool detect_vnni() {
  return false;
}

template <ByteMultiplier>
HWY_INLINE Whole add_products(Whole sum, Whole a, Whole b) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += hn::And(hn::ShiftRightSame(a, shift), hn::Set(Integers(), 0xff)) *
           hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift));
  }
  return sum;
}
constexpr ByteMultiplier best_multiplier = ByteMultiplier::pairs_of_words;
#endif

/// Weights come from memory, so each step of a tile asks for a little of those that are needed next.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;
};

/// Returns where prefetching has got to.
template <ByteMultiplier multiplier, int rows, int vectors>
uintptr_t multiply_tile(const BytePanelProduct& product, int64_t first, Prefetcher upcoming, float* results) {
  const int32_t* right = product.panel;
  const uint8_t* left[rows];
  Whole sums[rows][vectors];
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
    left[r] = product.rows[first + r];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) sums[r][v] = hn::LoadU(Integers(), right + v * lanes);
  }
  const Segment* segment = product.segments.data();
  const Segment* const last = &product.segments.back();
  // One loop, so that the sums stay in the same registers throughout.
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
        sums[r][v] =
            add_products<multiplier>(sums[r][v], hn::Set(Integers(), quad), hn::LoadU(Integers(), right + v * lanes));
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
    for (int v = 0; v < vectors; ++v) store(hn::ConvertTo(Floats(), sums[r][v]), results + r * panel_width + v * lanes);
  }
  return upcoming.address;
}

using TileFunction = uintptr_t (*)(const BytePanelProduct&, int64_t, Prefetcher, float*);

template <ByteMultiplier multiplier, int... shapes>
constexpr std::array<TileFunction, sizeof...(shapes)> tile_functions(std::integer_sequence<int, shapes...>) {
  return {multiply_tile<multiplier, shapes / tile_vectors + 1, shapes % tile_vectors + 1>...};
}

template <ByteMultiplier multiplier>
void multiply_with(const BytePanelProduct& product) {
  // Without VNNI each operand takes two registers.
  constexpr int most_rows = multiplier == ByteMultiplier::vnni ? tile_rows : 4;
  constexpr int64_t cache_line = 64;
  static constexpr auto functions =
      tile_functions<multiplier>(std::make_integer_sequence<int, most_rows * tile_vectors>());

  const auto rows = static_cast<int64_t>(product.rows.size());
  const int64_t tiles = ceil_div(rows, most_rows);
  int64_t steps = 0;
  for (const Segment& segment : product.segments) steps += tiles * segment.length / quad_bytes;
  const int64_t step = std::min(cache_line, ceil_div(static_cast<int64_t>(product.upcoming.size_bytes()), steps));
  Prefetcher upcoming = {reinterpret_cast<uintptr_t>(step > 0 ? product.upcoming.data() : product.panel),
                         static_cast<uintptr_t>(step)};

  // Tiles are of nearly equal height, since a low one cannot keep the multipliers busy.
  const int64_t low_height = rows / tiles;
  const int64_t in_taller_tiles = rows % tiles * (low_height + 1);
  const int64_t vectors = ceil_div(product.columns, lanes);
  alignas(64) float sums[group_rows * panel_width];
  for (int64_t first = 0; first < rows;) {
    const QuantizedDestination to = product.to.from(first, 0);
    int64_t done = 0;
    while (first + done < rows && done + most_rows <= group_rows) {
      const int64_t height = low_height + (first + done < in_taller_tiles ? 1 : 0);
      for (int64_t row = done; row < done + height; ++row) {
        __builtin_prefetch(to.result[row], 1);
        if (to.residual.data != nullptr) __builtin_prefetch(to.residual[row]);
      }
      const TileFunction tile = functions[(height - 1) * tile_vectors + vectors - 1];
      upcoming.address = tile(product, first + done, upcoming, sums + done * panel_width);
      done += height;
    }
    requantize::finish({sums, panel_width}, done, product.columns, to);
    first += done;
  }
}

void multiply(const BytePanelProduct& product, ByteMultiplier multiplier) {
  if (multiplier == ByteMultiplier::vnni) return multiply_with<best_multiplier>(product);
  multiply_with<ByteMultiplier::pairs_of_words>(product);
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

/// Floats hold these sums exactly for up to 514 taps.
template <typename Byte, int count>
HWY_INLINE void depthwise_rows(const uint8_t* const* rows, std::span<const int64_t> taps, Rows<const float> weights,
                               int64_t channel, int64_t present, float* results) {
  Vector sums[count];
  for (int r = 0; r < count; ++r) sums[r] = splat(0);
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    const Vector weight = load(weights[tap] + channel, present);
#pragma GCC unroll 6
    for (int r = 0; r < count; ++r) {
      sums[r] = hn::MulAdd(load_bytes<Byte>(rows[r] + taps[tap] + channel, present), weight, sums[r]);
    }
  }
  for (int r = 0; r < count; ++r) store(sums[r], results + r * panel_width);
}

template <typename Byte>
void depthwise_of(std::span<const uint8_t* const> rows, std::span<const int64_t> taps, Rows<const float> weights,
                  int64_t channels, const QuantizedDestination& to) {
  alignas(64) float sums[group_rows * panel_width];
  for (int64_t first = 0; first < std::ssize(rows); first += group_rows) {
    const int64_t height = std::min(group_rows, std::ssize(rows) - first);
    for (int64_t start = 0; start < channels; start += panel_width) {
      const int64_t width = std::min<int64_t>(panel_width, channels - start);
      for (int64_t i = 0; i < width; i += lanes) {
        int64_t r = 0;
        for (; width - i >= lanes && r + tile_rows <= height; r += tile_rows) {
          depthwise_rows<Byte, tile_rows>(&rows[first + r], taps, weights, start + i, lanes,
                                          sums + r * panel_width + i);
        }
        for (; r < height; ++r) {
          depthwise_rows<Byte, 1>(&rows[first + r], taps, weights, start + i, width - i, sums + r * panel_width + i);
        }
      }
      requantize::finish({sums, panel_width}, height, width, to.from(first, start));
    }
  }
}

void depthwise(std::span<const uint8_t* const> rows, DataType type, std::span<const int64_t> taps,
               Rows<const float> weights, int64_t channels, const QuantizedDestination& to) {
  (type == DataType::int8 ? depthwise_of<int8_t> : depthwise_of<uint8_t>)(rows, taps, weights, channels, to);
}

}  // namespace

ByteLoops make_byte_loops() {
  return {lanes, panel_width, detect_vnni(), multiply, copy_flipped, depthwise, requantize::finish};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_byte_loops);

const ByteLoops& byte_loops() {
  static const ByteLoops loops = HWY_DYNAMIC_DISPATCH(make_byte_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
