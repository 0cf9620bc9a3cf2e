#pragma once

#include "import/array/array.h"

namespace ingot::frontend {

/// A matrix [N, K] of small codes, with a scale for each block of a row. The caller has checked the shapes.
struct BlockedWeights {
  Array codes;   ///< [N, bytes], with at least K codes in a row.
  int bits = 0;  ///< 2, 4 or 8.
  int64_t k = 0;
  int64_t block = 0;
  Array scales;  ///< [N, blocks].
  /// Floats [N, blocks], or packed as the codes are. If absent, the middle of the codes' range.
  Array zero_points = {};
  Array codebook = {};       ///< The float32 value of each 4-bit code, in place of zero points.
  Array block_numbers = {};  ///< For each of K, if the blocks are not runs.
  bool has_high_bits_first = false;
};

/// As float32 [N, K].
Array dequantize_blocked(const BlockedWeights& weights);
/// `x` [..., K] by their transpose. Constant weights stay packed for the kernels, if those take their blocks.
Array multiply_blocked(const Array& x, const BlockedWeights& weights);

}  // namespace ingot::frontend
