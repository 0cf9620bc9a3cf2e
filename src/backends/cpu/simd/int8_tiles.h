#pragma once

#include "backends/cpu/simd/tiles.h"

// The inner loops of INT8 GEMM and depthwise convolution.

namespace ingot::cpu {

/// The elements of A that one dot-product instruction takes in each lane: a quad.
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

/// Some rows of uint8, times one panel of int8.
struct Int8PanelGemm {
  std::span<const uint8_t* const> rows;
  std::span<const RowSegment> segments;  ///< Each of whole quads.
  /// A line of the accumulators' initial int32 values, then a line of quads for each quad of the segments. A line has
  /// an entry for each column, padded to whole vectors.
  const int32_t* panel = nullptr;
  int64_t columns = 0;  ///< At most `Int8Loops::panel_width`.
  QuantizedDestination to = {};
  std::span<const int32_t> upcoming;  ///< Fetched into the cache meanwhile.
};

/// The instructions that multiply 8-bit integers. Both ways are exact.
enum class Int8Multiplier { int16_pairs, vnni };

struct Int8Loops {
  int lanes;
  int panel_width;
  bool has_vnni;
  void (*multiply)(const Int8PanelGemm& gemm, Int8Multiplier multiplier);
  /// Copies `count` bytes with `flip` xored into each. `to` may be `from`.
  void (*copy_flipped)(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to);
  /// As `TileLoops::depthwise`, on int8 or uint8 rows, with the epilogue. The weights have a row for each tap.
  void (*depthwise)(std::span<const uint8_t* const> rows, DataType type, std::span<const int64_t> taps,
                    Rows<const float> weights, int64_t channels, const QuantizedDestination& to);
  /// Applies the epilogue to `accumulators`.
  void (*finish)(Rows<const float> accumulators, int64_t rows, int64_t columns, const QuantizedDestination& to);
};

const Int8Loops& int8_loops();

}  // namespace ingot::cpu
