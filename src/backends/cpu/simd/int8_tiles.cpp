#include "backends/cpu/simd/int8_tiles.h"

#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/dot_tiles.h"
#include "backends/cpu/simd/targets.h"
#include "base/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/int8_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// The columns and the rows whose accumulators wait in L1 for the epilogue.
constexpr int panel_width = requantize::strip;
constexpr int64_t group_rows = 4 * tile_rows;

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
  return {depthwise, requantize::finish};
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
