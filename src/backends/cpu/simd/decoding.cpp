#include "backends/cpu/simd/decoding.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/decoding.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using Format = CodePanel::Format;

constexpr int panel_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;  // As in tiles.cpp.
constexpr int width = panel_vectors * lanes;
constexpr int word_bytes = 4 * width, header_bytes = 5 * width;
/// How far ahead weights and caches are fetched. The hardware's own prefetching stops at each page.
constexpr int prefetch_bytes = 3072;

HWY_INLINE float sum_of(Vector x) {
  return hn::GetLane(hn::SumOfLanes(Floats(), x));
}

void normalize(float* x, int64_t count, const op::Linear& how, const float* gain, const float* shift) {
  Vector sum = splat(0), squares = splat(0);
  for (int64_t i = 0; how.centered && i < count; i += lanes) sum += load(x + i);
  const Vector mean = splat(sum_of(sum) / static_cast<float>(count));
  for (int64_t i = 0; i < count; i += lanes) squares = hn::MulAdd(load(x + i) - mean, load(x + i) - mean, squares);
  const Vector factor = splat(1 / std::sqrt(sum_of(squares) / static_cast<float>(count) + how.epsilon));
  for (int64_t i = 0; i < count; i += lanes) {
    const Vector y = (load(x + i) - mean) * factor * (gain != nullptr ? load(gain + i) : splat(1));
    store(shift != nullptr ? y + load(shift + i) : y, x + i);
  }
}

constexpr int codes_per_word(Format format) {
  return format == Format::uint4 || format == Format::codebook ? 8 : 4;
}

/// An integer code is converted where it lies in its word, which saves a shift. This undoes that.
constexpr float place_factor(Format format, int place) {
  const int per_word = codes_per_word(format);
  const bool is_integer = format == Format::uint4 || format == Format::uint8;
  return !is_integer || place == per_word - 1 ? 1 : 1 / static_cast<float>(1U << (32 / per_word * place));
}

template <Format format>
HWY_INLINE Vector code_at(hn::Vec<Words> words, int place, const float* codebook) {
  constexpr int bits = 32 / codes_per_word(format);
  const auto only = [](hn::Vec<Words> x, uint32_t mask) HWY_ATTR { return x & hn::Set(Words(), mask); };
  const auto real = [](hn::Vec<Words> x) HWY_ATTR { return hn::ConvertTo(Floats(), hn::BitCast(Integers(), x)); };
  if constexpr (format == Format::float8) {
    const auto top = hn::ShiftLeftSame(words, 24 - 8 * place), magnitude = hn::ShiftRight<4>(only(top, 0x7f000000));
    const Vector normal = hn::BitCast(Floats(), magnitude + hn::Set(Words(), 0x3c000000));
    const Vector finite = hn::IfThenElse(normal < splat(0x1p-6F), real(magnitude) * splat(0x1p-29F), normal);
    const Vector any = hn::IfThenElse(normal > splat(448), splat(std::numeric_limits<float>::quiet_NaN()), finite);
    return hn::Or(any, hn::BitCast(Floats(), only(top, 0x80000000)));
  } else if constexpr (format == Format::codebook) {
    const auto code = only(hn::ShiftRightSame(words, 4 * place), 15);
    const auto lane = hn::IndicesFromVec(Floats(), only(code, lanes - 1));
    Vector value = hn::TableLookupLanes(load(codebook), lane);
    for (int first = lanes; first < 16; first += lanes) {
      const auto is_earlier = hn::RebindMask(Floats(), hn::BitCast(Integers(), code) < hn::Set(Integers(), first));
      value = hn::IfThenElse(is_earlier, value, hn::TableLookupLanes(load(codebook + first), lane));
    }
    return value;
  } else {
    const bool is_last = place == codes_per_word(format) - 1;
    return real(is_last ? hn::ShiftRight<32 - bits>(words) : only(words, ((1U << bits) - 1) << (bits * place)));
  }
}

HWY_INLINE hn::Vec<Words> words_at(const uint8_t* from, int vector) {
  return hn::LoadU(Words(), reinterpret_cast<const uint32_t*>(from) + vector * lanes);
}

HWY_INLINE Vector scales_at(const uint8_t* header, int vector) {
  return hn::BitCast(Floats(), words_at(header, vector));
}

HWY_INLINE Vector zero_points_at(const uint8_t* header, int vector) {
  return load_int8<uint8_t>(header + word_bytes + vector * lanes, lanes);
}

void prepare_row(float* x, const CodePanel& panel) {
  float factors[16];
  for (int i = 0; i < 16; ++i) factors[i] = place_factor(panel.format, i % codes_per_word(panel.format));
  float* block_sums = x + panel.k_size;
  for (int64_t first = 0; first < panel.k_size; first += panel.block) {
    Vector sum = splat(0);
    for (int64_t k = first; k < std::min(first + panel.block, panel.k_size); k += lanes) {
      sum += load(x + k);
      store(load(x + k) * load(factors + k % 16), x + k);
    }
    *block_sums++ = sum_of(sum);
  }
}

template <Format format>
void multiply_row_of(const float* x, const CodePanel& panel, float* sums) {
  constexpr int per_word = codes_per_word(format);
  Vector totals[panel_vectors];
  for (Vector& total : totals) total = splat(0);
  const uint8_t* next = panel.blocks;
  const float* block_sums = x + panel.k_size;
  for (int64_t first = 0; first < panel.k_size; first += panel.block) {
    const uint8_t* header = next;
    for (int line = 0; line < header_bytes; line += 64) __builtin_prefetch(next + prefetch_bytes + line);
    next += header_bytes;
    // Two chains for each vector, to cover the latency of a multiply-add.
    Vector parts[panel_vectors][2];
    for (int v = 0; v < panel_vectors; ++v) {
      parts[v][0] = zero_points_at(header, v) * splat(-*block_sums);
      parts[v][1] = splat(0);
    }
    ++block_sums;
    for (int64_t k = first, end = std::min(first + panel.block, panel.k_size); k < end;
         k += per_word, next += word_bytes) {
      for (int line = 0; line < word_bytes; line += 64) __builtin_prefetch(next + prefetch_bytes + line);
#pragma GCC unroll 8
      for (int place = 0; place < per_word; ++place) {
        const Vector factor = splat(x[k + place]);
#pragma GCC unroll 4
        for (int v = 0; v < panel_vectors; ++v) {
          parts[v][place % 2] =
              hn::MulAdd(code_at<format>(words_at(next, v), place, panel.codebook), factor, parts[v][place % 2]);
        }
      }
    }
    for (int v = 0; v < panel_vectors; ++v)
      totals[v] = hn::MulAdd(parts[v][0] + parts[v][1], scales_at(header, v), totals[v]);
  }
  for (int v = 0; v < panel_vectors; ++v) store(totals[v], sums + v * lanes);
}

template <Format format>
void unpack_of(const CodePanel& panel, float* to) {
  constexpr int per_word = codes_per_word(format);
  const uint8_t* next = panel.blocks;
  for (int64_t first = 0; first < panel.k_size; first += panel.block) {
    const uint8_t* header = next;
    next += header_bytes;
    for (int64_t k = first; k < std::min(first + panel.block, panel.k_size); k += per_word, next += word_bytes) {
      for (int v = 0; v < panel_vectors; ++v) {
        const Vector scales = scales_at(header, v), zero_points = zero_points_at(header, v);
#pragma GCC unroll 8
        for (int place = 0; place < per_word; ++place) {
          const Vector code = code_at<format>(words_at(next, v), place, panel.codebook);
          store(hn::MulSub(code, splat(place_factor(format, place)), zero_points) * scales,
                to + (k + place) * width + v * lanes);
        }
      }
    }
  }
}

void multiply_row(const float* x, const CodePanel& panel, float* sums) {
  constexpr decltype(&multiply_row) by_format[] = {multiply_row_of<Format::uint4>, multiply_row_of<Format::uint8>,
                                                   multiply_row_of<Format::float8>, multiply_row_of<Format::codebook>};
  by_format[static_cast<int>(panel.format)](x, panel, sums);
}

void unpack(const CodePanel& panel, float* to) {
  constexpr decltype(&unpack) by_format[] = {unpack_of<Format::uint4>, unpack_of<Format::uint8>,
                                             unpack_of<Format::float8>, unpack_of<Format::codebook>};
  by_format[static_cast<int>(panel.format)](panel, to);
}

/// Replaces one query's products by their weights, and returns the factor for what it had summed before.
HWY_INLINE float weigh(const KeyRun& run, int row, float* scores) {
  const Vector hidden = splat(-std::numeric_limits<float>::infinity());
  float &highest = run.state[row][run.size], &total = run.state[row][run.size + 1];
  Vector now = splat(highest), sum = splat(0);
  for (int64_t i = 0; i < run.count; i += lanes) {
    Vector score = load(scores + i, run.count - i);
    if (run.softcap > 0) score = math::tanh(score / splat(run.softcap)) * splat(run.softcap);
    if (run.bias.data != nullptr) {
      const Vector bias = load(run.bias[row] + i);
      score = hn::IfThenElse(bias == hidden, hidden, score + bias);
    }
    store(score = first_lanes(score, run.count - i, hidden), scores + i);
    now = hn::Max(score, now);
  }
  now = hn::MaxOfLanes(Floats(), now);
  for (int64_t i = 0; i < run.count; i += lanes) {
    const Vector weights = math::exp_of_negative(load(scores + i) - now);
    store(weights, scores + i);
    sum += weights;
  }
  const float kept = hn::GetLane(math::exp_of_negative(splat(highest) - now));
  highest = hn::GetLane(now);
  total = total * kept + sum_of(sum);
  return kept;
}

/// Adds the weighted values to `vectors` vectors of each sum, of which the last may be partial.
template <int rows, int vectors>
HWY_INLINE void add_values(const KeyRun& run, int64_t first, const float (*weights)[most_run_keys], const float* kept) {
  const auto count = [&](int v) { return v + 1 < vectors ? lanes : run.size - first - v * lanes; };
  Vector sums[rows][vectors];
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) sums[r][v] = load(run.state[r] + first + v * lanes, count(v)) * splat(kept[r]);
  }
  for (int64_t key = 0; key < run.count; ++key) {
    for (int v = 0; v < vectors; ++v) {
      const int64_t at = key * run.size + first + v * lanes;
      __builtin_prefetch(run.keys + most_run_keys * run.size + at, 0, 2);
      const Vector value = load(run.values + at, count(v));
      for (int r = 0; r < rows; ++r) sums[r][v] = hn::MulAdd(value, splat(weights[r][key]), sums[r][v]);
    }
  }
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) store(sums[r][v], run.state[r] + first + v * lanes, count(v));
  }
}

template <int rows>
void attend_rows(const KeyRun& run) {
  float scores[rows][most_run_keys], kept[rows];
  for (int64_t key = 0; key < run.count; ++key) {
    Vector products[rows];
    for (Vector& product : products) product = splat(0);
    for (int64_t i = 0; i < run.size; i += lanes) {
      __builtin_prefetch(run.values + key * run.size + i, 0, 2);
      const Vector part = load(run.keys + key * run.size + i, run.size - i);
      for (int r = 0; r < rows; ++r)
        products[r] = hn::MulAdd(part, load(run.queries[r] + i, run.size - i), products[r]);
    }
    for (int r = 0; r < rows; ++r) scores[r][key] = sum_of(products[r]);
  }
  for (int r = 0; r < rows; ++r) kept[r] = weigh(run, r, scores[r]);
  int64_t first = 0;
  for (; first + width <= run.size; first += width) add_values<rows, panel_vectors>(run, first, scores, kept);
  for (; first < run.size; first += lanes) add_values<rows, 1>(run, first, scores, kept);
}

void attend(const KeyRun& run) {
  constexpr decltype(&attend) by_rows[most_query_rows] = {attend_rows<1>, attend_rows<2>, attend_rows<3>,
                                                          attend_rows<4>};
  by_rows[run.rows - 1](run);
}

}  // namespace

DecodingLoops make_decoding_loops() {
  return {normalize, prepare_row, multiply_row, unpack, attend};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_decoding_loops);

const DecodingLoops& decoding_loops() {
  static const DecodingLoops loops = HWY_DYNAMIC_DISPATCH(make_decoding_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
