#pragma once

#include <span>

#include "backends/cpu/simd/loops.h"

// Winograd's transforms for 3x3 windows. A square patch of `side` pixels gives `side - 2` squared outputs, from one
// multiplication for each of its positions. Sides are 4 and 6. Along a line, seven samples and four taps give four
// outputs.

namespace ingot::cpu {

constexpr int largest_patch_side = 6;
constexpr int most_patch_positions = largest_patch_side * largest_patch_side;
constexpr int line_positions = 7;
constexpr int line_outputs = 4;

struct WinogradLoops {
  /// `taps` has a row for each of the nine taps and `out` one for each position. `count` is whole vectors.
  void (*transform_weights)(int side, Rows<const float> taps, int64_t count, Rows<float> out);
  /// `pixels` holds the address of each of the patch's pixels. `out` gets a row of channels for each position.
  void (*transform_input)(int side, const float* const* pixels, int64_t channels, Rows<float> out);
  /// For each of a multiple of four pixels, the largest absolute value of a channel times its scale, as bits. These are
  /// ordered as the numbers are, with NaN above infinity.
  void (*measure_pixels)(std::span<const float* const> pixels, std::span<const float> scales, int32_t* amax);
  /// `in` has a row for each position and `out` one for each output pixel. Both are padded to whole vectors.
  void (*transform_output)(int side, Rows<const float> in, int64_t channels, Rows<float> out);

  // The same along a line. The inputs of that many patches are transformed at once, into neighbouring rows of channels.
  void (*transform_line_taps)(Rows<const float> taps, int64_t count, Rows<float> out);
  void (*transform_line_inputs)(const float* const* samples, int64_t patches, int64_t channels, Rows<float> out);
  void (*transform_line_output)(Rows<const float> in, int64_t channels, Rows<float> out);
};

const WinogradLoops& winograd_loops();

}  // namespace ingot::cpu
