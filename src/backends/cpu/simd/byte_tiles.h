#pragma once

#include "backends/cpu/simd/tiles.h"

// The inner loops of quantized products.

namespace ingot::cpu {

/// The elements of a that one multiplication takes.
constexpr int quad_bytes = 4;

/// Rows of elements of any type, `stride` elements apart.
template <typename Byte>
struct TypedRows {
  Byte* data = nullptr;
  int64_t stride = 0;
  DataType type = DataType::uint8;
  int64_t element_bytes = 1;

  Byte* operator[](int64_t row) const { return data + row * stride * element_bytes; }
  /// The rows from that element on. Null stays null.
  TypedRows from(int64_t row, int64_t column) const {
    return {data ? (*this)[row] + column * element_bytes : nullptr, stride, type, element_bytes};
  }
};

/// As `Destination`, for a quantized epilogue.
struct QuantizedDestination {
  TypedRows<uint8_t> result;
  const Epilogue* epilogue = nullptr;
  const float* bias = nullptr;
  const float* scales = nullptr;
  const float* quant_params = nullptr;
  TypedRows<const uint8_t> residual = {};

  QuantizedDestination from(int64_t row, int64_t column) const {
    return {result.from(row, column), epilogue,     bias + column,
            scales + column,          quant_params, residual.from(row, column)};
  }
};

/// Some rows of unsigned bytes, times one panel of signed ones.
struct BytePanelProduct {
  std::span<const uint8_t* const> rows;
  std::span<const Segment> segments;  ///< Each of whole quads.
  /// A line of int32 at which the sums start, then a line of quads for each quad of the segments. A line has an entry
  /// for each column, padded to whole vectors.
  const int32_t* panel = nullptr;
  int64_t columns = 0;  ///< At most `ByteLoops::panel_width`.
  QuantizedDestination to = {};
  std::span<const int32_t> upcoming;  ///< Fetched into the cache meanwhile.
};

/// How bytes are multiplied. Both ways are exact.
enum class ByteMultiplier { pairs_of_words, vnni };

struct ByteLoops {
  int lanes;
  int panel_width;
  bool has_vnni;
  void (*multiply)(const BytePanelProduct& product, ByteMultiplier multiplier);
  /// Copies `count` bytes with `flip` xored into each. `to` may be `from`.
  void (*copy_flipped)(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to);
  /// As `TileLoops::depthwise`, on int8 or uint8 rows, with the epilogue. The weights have a row for each tap.
  void (*depthwise)(std::span<const uint8_t* const> rows, DataType type, std::span<const int64_t> taps,
                    Rows<const float> weights, int64_t channels, const QuantizedDestination& to);
  /// Applies the epilogue to `sums`.
  void (*finish)(Rows<const float> sums, int64_t rows, int64_t columns, const QuantizedDestination& to);
};

const ByteLoops& byte_loops();

}  // namespace ingot::cpu
