#include "backends/cpu/simd/winograd.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

// Positions stand for the points 0, a, -a, (b, -b,) and infinity, with a = 1 for side 4. The input transform of a
// point has the coefficients of the polynomial that vanishes at all other finite ones, and the output transform
// has the point's powers. The weights' transform divides by the value that this polynomial has at the point. A
// line has the points of side 6, and 1 before infinity.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// These points round less than 1 and 2 do.
constexpr float a = 0.625F;
constexpr float b = 1.5F;

HWY_INLINE Vector plus_times(Vector x, float factor, Vector y) {
  return hn::MulAdd(splat(factor), y, x);
}

HWY_INLINE void to_points(Vector (&x)[4]) {
  const Vector d[4] = {x[0], x[1], x[2], x[3]};
  x[0] = d[2] - d[0];
  x[1] = d[2] + d[1];
  x[2] = d[2] - d[1];
  x[3] = d[3] - d[1];
}

HWY_INLINE void to_points(Vector (&x)[6]) {
  const Vector even_a = plus_times(x[4], -b * b, x[2]);
  const Vector odd_a = plus_times(x[3], -b * b, x[1]);
  const Vector even_b = plus_times(x[4], -a * a, x[2]);
  const Vector odd_b = plus_times(x[3], -a * a, x[1]);
  x[0] = plus_times(even_a, -a * a, plus_times(x[2], -b * b, x[0]));
  x[5] = plus_times(plus_times(x[5], -b * b, x[3]), -a * a, odd_a);
  x[1] = plus_times(even_a, a, odd_a);
  x[2] = plus_times(even_a, -a, odd_a);
  x[3] = plus_times(even_b, b, odd_b);
  x[4] = plus_times(even_b, -b, odd_b);
}

// These find the three taps in the first elements.

HWY_INLINE void taps_to_points(Vector (&x)[4]) {
  const Vector g[3] = {x[0], x[1], x[2]};
  x[0] = hn::Neg(g[0]);
  x[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
  x[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
  x[3] = g[2];
}

HWY_INLINE void taps_to_points(Vector (&x)[6]) {
  const Vector g[3] = {x[0], x[1], x[2]};
  const auto at = [&](float point, float other) HWY_ATTR {
    const Vector value = plus_times(plus_times(g[0], point * point, g[2]), point, g[1]);
    return value / splat(2 * point * point * (point * point - other * other));
  };
  x[0] = g[0] / splat(a * a * b * b);
  x[1] = at(a, b);
  x[2] = at(-a, b);
  x[3] = at(b, a);
  x[4] = at(-b, a);
  x[5] = g[2];
}

// These leave the outputs in the first elements.

HWY_INLINE void from_points(Vector (&x)[4]) {
  x[0] = x[0] + x[1] + x[2];
  x[1] = x[1] - x[2] + x[3];
}

HWY_INLINE void from_points(Vector (&x)[6]) {
  const Vector even_a = x[1] + x[2];
  const Vector odd_a = x[1] - x[2];
  const Vector even_b = x[3] + x[4];
  const Vector odd_b = x[3] - x[4];
  x[0] = x[0] + even_a + even_b;
  x[1] = plus_times(odd_a * splat(a), b, odd_b);
  x[2] = plus_times(even_a * splat(a * a), b * b, even_b);
  x[3] = plus_times(plus_times(x[5], a * a * a, odd_a), b * b * b, odd_b);
}

template <int side>
void transform_weights_of(Rows<const float> taps, int64_t count, Rows<float> out) {
  for (int64_t i = 0; i < count; i += lanes) {
    Vector columns[3][side];
    for (int x = 0; x < 3; ++x) {
      for (int y = 0; y < 3; ++y) columns[x][y] = load(taps[y * 3 + x] + i);
      taps_to_points(columns[x]);
    }
    for (int y = 0; y < side; ++y) {
      Vector row[side];
      for (int x = 0; x < 3; ++x) row[x] = columns[x][y];
      taps_to_points(row);
      for (int x = 0; x < side; ++x) store(row[x], out[y * side + x] + i);
    }
  }
}

template <int side>
HWY_INLINE void transform_input_lanes(const float* const* pixels, int64_t channel, int64_t count, Rows<float> out) {
  Vector columns[side][side];
  for (int x = 0; x < side; ++x) {
    for (int y = 0; y < side; ++y) columns[x][y] = load(pixels[y * side + x] + channel, count);
    to_points(columns[x]);
  }
  for (int y = 0; y < side; ++y) {
    Vector row[side];
    for (int x = 0; x < side; ++x) row[x] = columns[x][y];
    to_points(row);
    for (int x = 0; x < side; ++x) store(row[x], out[y * side + x] + channel, count);
  }
}

template <int side>
void transform_input_of(const float* const* pixels, int64_t channels, Rows<float> out) {
  int64_t c = 0;
  for (; c + lanes <= channels; c += lanes) transform_input_lanes<side>(pixels, c, lanes, out);
  if (c < channels) transform_input_lanes<side>(pixels, c, channels - c, out);
}

void measure_pixels(std::span<const float* const> pixels, std::span<const float> scales, int32_t* amax) {
  constexpr int together = 4;
  const int64_t channels = std::ssize(scales);
  for (size_t first = 0; first < pixels.size(); first += together) {
    IntVector highest[together];
    for (IntVector& bits : highest) bits = hn::Zero(Integers());
    const auto take = [&](int64_t channel, int64_t count) HWY_ATTR {
      const Vector scale = load(&scales[channel], count);
      for (int i = 0; i < together; ++i) {
        const Vector size = hn::Abs(load(pixels[first + i] + channel, count) * scale);
        highest[i] = hn::Max(highest[i], hn::BitCast(Integers(), size));
      }
    };
    int64_t c = 0;
    for (; c + lanes <= channels; c += lanes) take(c, lanes);
    if (c < channels) take(c, channels - c);
    for (int i = 0; i < together; ++i) amax[first + i] = hn::GetLane(hn::MaxOfLanes(Integers(), highest[i]));
  }
}

template <int side>
void transform_output_of(Rows<const float> in, int64_t channels, Rows<float> out) {
  constexpr int out_side = side - 2;
  for (int64_t c = 0; c < channels; c += lanes) {
    Vector columns[side][side];
    for (int x = 0; x < side; ++x) {
      for (int y = 0; y < side; ++y) columns[x][y] = load(in[y * side + x] + c);
      from_points(columns[x]);
    }
    for (int y = 0; y < out_side; ++y) {
      Vector row[side];
      for (int x = 0; x < side; ++x) row[x] = columns[x][y];
      from_points(row);
      for (int x = 0; x < out_side; ++x) store(row[x], out[y * out_side + x] + c);
    }
  }
}

void transform_weights(int side, Rows<const float> taps, int64_t count, Rows<float> out) {
  (side == 4 ? transform_weights_of<4> : transform_weights_of<6>)(taps, count, out);
}

void transform_input(int side, const float* const* pixels, int64_t channels, Rows<float> out) {
  (side == 4 ? transform_input_of<4> : transform_input_of<6>)(pixels, channels, out);
}

void transform_output(int side, Rows<const float> in, int64_t channels, Rows<float> out) {
  (side == 4 ? transform_output_of<4> : transform_output_of<6>)(in, channels, out);
}

void transform_line_taps(Rows<const float> taps, int64_t count, Rows<float> out) {
  constexpr float points[line_positions - 1] = {0, a, -a, b, -b, 1};
  for (int position = 0; position < line_positions - 1; ++position) {
    const float point = points[position];
    float divisor = 1;
    for (const float other : points) divisor *= other == point ? 1 : point - other;
    for (int64_t i = 0; i < count; i += lanes) {
      Vector value = splat(0);
      for (int tap = line_outputs - 1; tap >= 0; --tap) value = plus_times(load(taps[tap] + i), point, value);
      store(value / splat(divisor), out[position] + i);
    }
  }
  std::copy_n(taps[line_outputs - 1], count, out[line_positions - 1]);
}

HWY_INLINE void transform_line_lanes(const float* const* samples, int64_t channel, int64_t count, Rows<float> out) {
  Vector x[line_positions];
  for (int i = 0; i < line_positions; ++i) x[i] = load(samples[i] + channel, count);
  // Differences add the root 1 to each polynomial of side 6. That of its infinity is the one for the point 1.
  Vector differences[6];
  for (int i = 0; i < 6; ++i) differences[i] = x[i + 1] - x[i];
  to_points(differences);
  const Vector at_one = plus_times(plus_times(x[5], -b * b, x[3]), -a * a, plus_times(x[3], -b * b, x[1]));
  for (int i = 0; i < 5; ++i) store(differences[i], out[i] + channel, count);
  store(at_one, out[5] + channel, count);
  store(differences[5], out[6] + channel, count);
}

void transform_line_inputs(const float* const* samples, int64_t patches, int64_t channels, Rows<float> out) {
  for (int64_t patch = 0; patch < patches; ++patch, samples += line_outputs, out.data += channels) {
    int64_t c = 0;
    for (; c + lanes <= channels; c += lanes) transform_line_lanes(samples, c, lanes, out);
    if (c < channels) transform_line_lanes(samples, c, channels - c, out);
  }
}

void transform_line_output(Rows<const float> in, int64_t channels, Rows<float> out) {
  for (int64_t c = 0; c < channels; c += lanes) {
    Vector x[6];
    for (int i = 0; i < 5; ++i) x[i] = load(in[i] + c);
    x[5] = load(in[6] + c);
    from_points(x);
    const Vector at_one = load(in[5] + c);
    for (int i = 0; i < line_outputs; ++i) store(x[i] + at_one, out[i] + c);
  }
}

}  // namespace

WinogradLoops make_winograd_loops() {
  return {transform_weights,   transform_input,       measure_pixels,       transform_output,
          transform_line_taps, transform_line_inputs, transform_line_output};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_winograd_loops);

const WinogradLoops& winograd_loops() {
  static const WinogradLoops loops = HWY_DYNAMIC_DISPATCH(make_winograd_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
