#pragma once

#include "backends/cpu/simd/loops.h"

// The inner loops of Linear and CachedAttention.

namespace ingot::cpu {

/// `TileLoops::panel_width` columns of packed weights. Each block has a float scale for each column, then a zero point
/// for each, then its codes: one 32-bit word for each column in turn.
struct CodePanel {
  enum class Format { uint4, uint8, float8, codebook };

  const uint8_t* blocks = nullptr;
  Format format = Format::uint4;
  int64_t block = 0;                ///< The last may be shorter.
  int64_t k_size = 0;               ///< From the start of a block.
  const float* codebook = nullptr;  ///< The values of the 16 codes. The zero points are then 0.
};

constexpr int most_query_rows = 4;
constexpr int most_run_keys = 64;

/// Up to `most_run_keys` more keys for a few queries that share them.
struct KeyRun {
  Rows<const float> queries;  ///< Scaled already.
  int rows = 0;
  int64_t size = 0;  ///< Of a head.
  const float* keys = nullptr;
  const float* values = nullptr;
  int64_t count = 0;
  float softcap = 0;
  Rows<const float> bias;  ///< Null, or padded to whole vectors. -inf hides a key.
  /// For each query: the weighted sum of values, the highest score, and the sum of the weights.
  Rows<float> state;
};

struct DecodingLoops {
  /// In place. The gain and the shift may be null.
  void (*normalize)(float* x, int64_t count, const op::Linear& how, const float* gain, const float* shift);
  /// Puts a row in the form that `multiply_row` reads, which is followed by one float for each block.
  void (*prepare_row)(float* x, const CodePanel& panel);
  void (*multiply_row)(const float* x, const CodePanel& panel, float* sums);
  /// As a panel of floats, for `TileLoops::multiply`.
  void (*unpack)(const CodePanel& panel, float* to);
  void (*attend)(const KeyRun& run);
};

const DecodingLoops& decoding_loops();

}  // namespace ingot::cpu
