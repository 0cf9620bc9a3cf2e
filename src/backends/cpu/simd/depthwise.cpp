#include "backends/cpu/simd/depthwise.h"

#include "backends/cpu/simd/targets.h"
#include "base/half.h"
#include "base/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr int tile = depthwise_tile;

/// One vector of channels along an input line.
template <typename T, bool is_whole>
struct Line {
  const T* data;
  int64_t length;
  int64_t stride;
  int64_t channels;

  HWY_INLINE Vector operator[](int64_t x) const {
    if (HWY_UNLIKELY(static_cast<uint64_t>(x) >= static_cast<uint64_t>(length))) return splat(0);
    return load(data + x * stride, is_whole ? lanes : channels);
  }
};

// Each of these adds one row of the window, which starts at `x` for the tile's first output.

/// Neighbouring windows overlap, so each input is loaded once for all the outputs that see it.
template <int taps, int stride>
struct Sliding {
  template <typename Line>
  static HWY_INLINE void add(const DepthwiseRun& /*run*/, Line line, int64_t x, Rows<const float> weights,
                             Vector (&sums)[tile]) {
    Vector row[taps];
#pragma GCC unroll 8
    for (int tap = 0; tap < taps; ++tap) row[tap] = load(weights[tap]);
#pragma GCC unroll 20
    for (int i = 0; i < (tile - 1) * stride + taps; ++i) {
      const Vector input = line[x + i];
#pragma GCC unroll 8
      for (int out = 0; out < tile; ++out) {
        const int tap = i - out * stride;
        if (tap >= 0 && tap < taps) sums[out] = hn::MulAdd(input, row[tap], sums[out]);
      }
    }
  }
};

/// A shuffle hands each lane one input of its group at a time.
template <bool is_grouped>
struct TapByTap {
  template <typename Line>
  static HWY_INLINE void add(const DepthwiseRun& run, Line line, int64_t x, Rows<const float> weights,
                             Vector (&sums)[tile]) {
    const int members = is_grouped ? run.group_size : 1;
    const IntVector group_starts = hn::And(hn::Iota(Integers(), 0), hn::Set(Integers(), -members));
    for (int64_t tap = 0; tap < run.taps; ++tap, x += run.dilation) {
      Vector inputs[tile];
#pragma GCC unroll 8
      for (int out = 0; out < tile; ++out) inputs[out] = line[x + out * run.stride];
      for (int member = 0; member < members; ++member) {
        const Vector weight = load(weights[tap * members + member]);
        const auto sources = hn::IndicesFromVec(Floats(), group_starts + hn::Set(Integers(), member));
#pragma GCC unroll 8
        for (int out = 0; out < tile; ++out) {
          sums[out] =
              hn::MulAdd(is_grouped ? hn::TableLookupLanes(inputs[out], sources) : inputs[out], weight, sums[out]);
        }
      }
    }
  }
};

/// With `is_whole` there are channels for a whole vector, and the last overlaps the one before it.
template <typename T, typename Method, bool is_whole = true>
void convolve_by(const DepthwiseRun& given) {
  const DepthwiseRun run = given;  // A copy, which the stores cannot alias.
  const int64_t padded_channels = round_up(run.channels, lanes);
  const int64_t row_weights = run.taps * run.group_size * padded_channels;
  for (int64_t first = 0; first < run.count; first += tile) {
    for (int64_t next = 0; next < run.channels; next += lanes) {
      const int64_t c = is_whole ? std::min(next, run.channels - lanes) : next;
      Vector sums[tile];
#pragma GCC unroll 8
      for (Vector& sum : sums) sum = splat(0);
      for (size_t row = 0; row < run.lines.size(); ++row) {
        if (run.lines[row] == nullptr) continue;
        const Line<T, is_whole> line = {static_cast<const T*>(run.lines[row]) + c, run.line_length, run.pixel_stride,
                                        run.channels - c};
        Method::add(run, line, run.start + first * run.stride, {run.weights + row * row_weights + c, padded_channels},
                    sums);
      }
#pragma GCC unroll 8
      for (int out = 0; out < tile; ++out) store(sums[out], run.sums[first + out] + c);
    }
  }
}

template <typename T>
void convolve_of(const DepthwiseRun& run) {
  if (run.channels < lanes) return convolve_by<T, TapByTap<true>, false>(run);
  if (run.group_size > 1) return convolve_by<T, TapByTap<true>>(run);
  const auto is = [&](int taps, int stride) { return run.taps == taps && run.stride == stride && run.dilation == 1; };
  if (is(3, 1)) return convolve_by<T, Sliding<3, 1>>(run);
  if (is(3, 2)) return convolve_by<T, Sliding<3, 2>>(run);
  if (is(5, 1)) return convolve_by<T, Sliding<5, 1>>(run);
  if (is(5, 2)) return convolve_by<T, Sliding<5, 2>>(run);
  if (is(7, 1)) return convolve_by<T, Sliding<7, 1>>(run);
  convolve_by<T, TapByTap<false>>(run);
}

void convolve(const DepthwiseRun& run) {
  (run.type == DataType::bfloat16 ? convolve_of<BFloat16> : convolve_of<float>)(run);
}

}  // namespace

DepthwiseLoops make_depthwise_loops() {
  return {lanes, convolve};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_depthwise_loops);

const DepthwiseLoops& depthwise_loops() {
  static const DepthwiseLoops loops = HWY_DYNAMIC_DISPATCH(make_depthwise_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
