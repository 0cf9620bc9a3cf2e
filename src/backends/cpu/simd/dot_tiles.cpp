#include "backends/cpu/simd/dot_tiles.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "backends/cpu/simd/targets.h"
#include "base/half.h"
#include "base/shape.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dot_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#if HWY_TARGET == HWY_AVX3
#include "backends/cpu/simd/amx-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// As for floats, the accumulators and one line of the panel must fit in the registers.
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int panel_width = tile_vectors * lanes;
/// The rows whose accumulators wait in L1 for the epilogue.
constexpr int64_t group_rows = 4 * tile_rows;

// `dot_accumulate` adds to each lane's accumulator the dot product of its quads in `a` and `b`.

#if HWY_ARCH_X86_64 && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
bool has(Multiplier multiplier) {
  static const std::array<std::array<unsigned, 4>, 2> features = [] {
    std::array<std::array<unsigned, 4>, 2> leaves = {};
    for (unsigned leaf = 0; leaf < leaves.size(); ++leaf) {
      auto& [eax, ebx, ecx, edx] = leaves[leaf];
      __get_cpuid_count(7, leaf, &eax, &ebx, &ecx, &edx);
    }
    return leaves;
  }();
  enum Register { eax, ebx, ecx, edx };
  const auto bit = [](int leaf, Register name, int place) { return (features[leaf][name] >> place & 1) != 0; };
  constexpr bool is_avx512 = HWY_TARGET == HWY_AVX3;
  switch (multiplier) {
    case Multiplier::int16_pairs: break;
    case Multiplier::sdot: return false;
    case Multiplier::vnni: return is_avx512 ? bit(0, ecx, 11) : bit(1, eax, 4);
    case Multiplier::bf16_pairs: return is_avx512 && bit(1, eax, 5);
    case Multiplier::amx_int8: return has(Multiplier::vnni) && is_avx512 && bit(0, edx, 24) && bit(0, edx, 25);
    case Multiplier::amx_bf16: return has(Multiplier::bf16_pairs) && bit(0, edx, 24) && bit(0, edx, 22);
  }
  return true;
}

template <Multiplier multiplier>
HWY_INLINE IntVector dot_accumulate(IntVector accumulator, IntVector a, IntVector b) {
  // In assembly, since an intrinsic would need a target of its own for every function that it is inlined into.
  if constexpr (multiplier == Multiplier::bf16_pairs) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(accumulator.raw) : "v"(a.raw), "v"(b.raw));
    return accumulator;
  }
  if constexpr (multiplier == Multiplier::vnni) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(accumulator.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(accumulator.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return accumulator;
  }
  // vpmaddubsw would take the 8-bit operands directly, but its sums of two products saturate. As intrinsics, the
  // products would all be computed first, in more registers than there are.
  IntVector products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(accumulator.raw), "=&v"(products.raw) : "v"(a.raw), "v"(b.raw));
  return accumulator;
}
#else
bool has(Multiplier multiplier) {
#if HWY_ARCH_ARM_A64
  if (multiplier == Multiplier::sdot) return HWY_TARGET == HWY_NEON && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return multiplier == Multiplier::int16_pairs;
}

template <Multiplier multiplier>
HWY_INLINE IntVector dot_accumulate(IntVector accumulator, IntVector a, IntVector b) {
#if HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
  if constexpr (multiplier == Multiplier::sdot) {
#ifndef __ARM_FEATURE_DOTPROD
#define INGOT_ALLOW_SDOT ".arch armv8.3-a+crypto+dotprod; "
#else
#define INGOT_ALLOW_SDOT ""
#endif
    asm(INGOT_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(accumulator.raw) : "w"(a.raw), "w"(b.raw));
    return accumulator;
  }
#endif
  const auto lower = [](IntVector pairs) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)); };
  return accumulator + lower(a) * lower(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
}
#endif

/// Weights come from memory, so each step of a tile prefetches a little of the next panel.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;
};

/// Returns where prefetching has got to.
template <Multiplier multiplier, int rows, int vectors>
uintptr_t multiply_tile(const DotGemm& gemm, int64_t first, Prefetcher upcoming, float* results) {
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
      const IntVector sums = accumulators[r][v];
      store(takes_bf16(multiplier) ? hn::BitCast(Floats(), sums) : hn::ConvertTo(Floats(), sums),
            results + r * panel_width + v * lanes);
    }
  }
  return upcoming.address;
}

using TileFunction = uintptr_t (*)(const DotGemm&, int64_t, Prefetcher, float*);

template <Multiplier multiplier, int... shapes>
constexpr std::array<TileFunction, sizeof...(shapes)> tile_functions(std::integer_sequence<int, shapes...>) {
  return {multiply_tile<multiplier, shapes / tile_vectors + 1, shapes % tile_vectors + 1>...};
}

template <Multiplier multiplier>
void multiply_with(const DotGemm& gemm) {
  // Arm multiplies pairs in several steps, which need registers of their own.
  constexpr int most_rows = HWY_ARCH_ARM_A64 && multiplier == Multiplier::int16_pairs ? 4 : tile_rows;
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
      prefetch_rows(to.from(done, 0), height, gemm.columns);
      const TileFunction tile = functions[(height - 1) * tile_vectors + vectors - 1];
      upcoming.address = tile(gemm, first + done, upcoming, accumulators + done * panel_width);
      done += height;
    }
    int8_loops().finish({accumulators, panel_width}, done, gemm.columns, to);
    first += done;
  }
}

void multiply(const DotGemm& gemm, [[maybe_unused]] Multiplier multiplier) {
  using enum Multiplier;
#if HWY_TARGET == HWY_AVX3
  if (multiplier == amx_int8) return amx::multiply<amx_int8, panel_width>(gemm);
  if (multiplier == amx_bf16) return amx::multiply<amx_bf16, panel_width>(gemm);
  if (multiplier == bf16_pairs) return multiply_with<bf16_pairs>(gemm);
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (multiplier == vnni) return multiply_with<vnni>(gemm);
#endif
#if HWY_ARCH_ARM_A64
  if (multiplier == sdot) return multiply_with<sdot>(gemm);
#endif
  multiply_with<int16_pairs>(gemm);
}

HWY_INLINE void copy_flipped(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to) {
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

HWY_INLINE void copy_widened(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to) {
  const hn::ScalableTag<uint16_t> wide;
  const hn::Rebind<uint8_t, decltype(wide)> tag;
  constexpr int64_t width = hn::MaxLanes(wide);
  auto* const words = reinterpret_cast<uint16_t*>(to);
  int64_t i = 0;
  for (; i + width <= count; i += width) {
    hn::StoreU(hn::PromoteTo(wide, hn::Xor(hn::LoadU(tag, from + i), hn::Set(tag, flip))), wide, words + i);
  }
  for (; i < count; ++i) words[i] = from[i] ^ flip;
}

template <bool widens>
void pack_rows(std::span<const uint8_t* const> rows, std::span<const RowSegment> segments, uint8_t flip, int64_t length,
               Rows<uint8_t> to) {
  constexpr int64_t rows_ahead = 4;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    __builtin_prefetch(rows[std::min(row + rows_ahead, std::ssize(rows) - 1)] + segments.back().offset);
    uint8_t* next = to[row];
    for (const auto [offset, count] : segments) {
      widens ? copy_widened(rows[row] + offset, count, flip, next)
             : copy_flipped(rows[row] + offset, count, flip, next);
      next += widens ? 2 * count : count;
    }
    if (next != to[row] + length) std::fill(next, to[row] + length, 0);
  }
}

void pack_pairs(int32_t* panel, int64_t lines, Rows<const BFloat16> b, int64_t k_size, int64_t columns) {
  for (int64_t k = -2; k < 2 * (lines - 1); k += 2) {
    for (int64_t column = 0; column < columns; column += lanes, panel += lanes) {
      const auto upper_halves = [&](int64_t row) HWY_ATTR {
        return hn::BitCast(Words(), row >= 0 && row < k_size ? load(b[row] + column, columns - column) : splat(0));
      };
      hn::StoreU(hn::BitCast(Integers(), hn::Or(hn::ShiftRight<16>(upper_halves(k)), upper_halves(k + 1))), Integers(),
                 panel);
    }
  }
}

}  // namespace

DotLoops make_dot_loops() {
  return {lanes, panel_width, has, multiply, pack_rows<false>, pack_rows<true>, pack_pairs};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_dot_loops);

const DotLoops& dot_loops() {
  static const DotLoops loops = HWY_DYNAMIC_DISPATCH(make_dot_loops)();
  return loops;
}

bool may_use_amx() {
#ifdef __x86_64__
  constexpr int request_permission = 0x1023, tile_data = 18;
  static const bool is_granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return is_granted;
#else
  return false;
#endif
}

}  // namespace ingot::cpu
#endif
