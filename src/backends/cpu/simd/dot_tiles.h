#pragma once

#include "backends/cpu/simd/int8_tiles.h"
#include "base/half.h"

// The inner loops of INT8 and bf16 GEMM. Their instructions take a dot product in each 32-bit lane, so the two share a
// layout: K runs in *quads* of four bytes, which hold four 8-bit elements or two of 16 bits.

namespace ingot::cpu {

constexpr int quad_bytes = 4;

/// The instructions that multiply. Those for integers are exact. They take uint8 by int8, but Arm's sdot takes
/// int8 by int8, and `int16_pairs` takes both widened.
enum class Multiplier { int16_pairs, sdot, vnni, amx_int8, bf16_pairs, amx_bf16 };

constexpr bool is_amx(Multiplier multiplier) {
  return multiplier == Multiplier::amx_int8 || multiplier == Multiplier::amx_bf16;
}

constexpr bool takes_bf16(Multiplier multiplier) {
  return multiplier == Multiplier::bf16_pairs || multiplier == Multiplier::amx_bf16;
}

/// An AMX tile register has this many rows, of this many bytes.
constexpr int amx_rows = 16;
constexpr int amx_row_bytes = 64;

/// How far apart to put packed rows of that many bytes. An odd number of cache lines spreads them over the cache's
/// sets.
constexpr int64_t packed_row_stride(int64_t bytes) {
  return ((bytes + 63) / 64 | 1) * 64;
}

/// Some rows of A, times one panel of B.
struct DotGemm {
  std::span<const uint8_t* const> rows;
  std::span<const RowSegment> segments;  ///< In bytes, and each of whole quads.
  /// A line of the accumulators' initial values, then a line of quads for each quad of the segments. A line has an
  /// entry for each column, padded to whole vectors. For AMX each vector of columns is such a panel of its own, so that
  /// a tile is one run of memory.
  const int32_t* panel = nullptr;
  int64_t columns = 0;  ///< At most `DotLoops::panel_width`.
  QuantizedDestination to = {};
  std::span<const int32_t> upcoming;  ///< Fetched into the cache meanwhile.
  /// AMX reads whole tiles. Its rows lie this far apart, are one segment, and have room for more to fill the last tile.
  int64_t row_stride = 0;
  int64_t panel_lines = 0;  ///< For AMX, which may multiply fewer.
};

struct DotLoops {
  int lanes;
  int panel_width;
  /// Whether the processor has the instructions. AMX also needs `may_use_amx`.
  bool (*has)(Multiplier multiplier);
  void (*multiply)(const DotGemm& gemm, Multiplier multiplier);
  /// Joins each row's segments, with `flip` xored into each byte, and pads them with zeros to `length` bytes.
  void (*pack_rows)(std::span<const uint8_t* const> rows, std::span<const RowSegment> segments, uint8_t flip,
                    int64_t length, Rows<uint8_t> to);
  /// The same, with each byte widened to 16 bits.
  void (*widen_rows)(std::span<const uint8_t* const> rows, std::span<const RowSegment> segments, uint8_t flip,
                     int64_t length, Rows<uint8_t> to);
  /// Lays out `k_size` rows of bf16 as a panel of that many lines, with zeros first and after the last row.
  void (*pack_pairs)(int32_t* panel, int64_t lines, Rows<const BFloat16> b, int64_t k_size, int64_t columns);

  /// The columns that are laid out together.
  int strip_width(Multiplier multiplier) const { return is_amx(multiplier) ? lanes : panel_width; }
};

const DotLoops& dot_loops();

/// Asks Linux, once, to let the process use AMX. That enlarges its signal frames, so it is asked only for work at hand.
bool may_use_amx();

}  // namespace ingot::cpu
