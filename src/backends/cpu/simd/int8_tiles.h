#pragma once

#include "backends/cpu/simd/tiles.h"

// INT8 depthwise convolution, and the epilogue of any type.

namespace ingot::cpu {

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

/// As `Destination`, for a result and a residual of any type. A layer that is not quantized has no scales and no quant
/// params, and may have no bias.
struct QuantizedDestination {
  TypedRows<uint8_t> result;
  const Epilogue* epilogue = nullptr;
  const float* bias = nullptr;
  const float* scales = nullptr;
  const float* quant_params = nullptr;
  TypedRows<const uint8_t> residual = {};

  QuantizedDestination from(int64_t row, int64_t column) const {
    return {result.from(row, column),           epilogue,     bias ? bias + column : nullptr,
            scales ? scales + column : nullptr, quant_params, residual.from(row, column)};
  }
};

/// Starts to fetch what the epilogue of those rows will read and write.
inline void prefetch_rows(const QuantizedDestination& to, int64_t rows, int64_t columns) {
  constexpr int64_t cache_line = 64;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = 0; at < columns * to.result.element_bytes; at += cache_line)
      __builtin_prefetch(to.result[row] + at, 1);
    if (to.residual.data == nullptr) continue;
    for (int64_t at = 0; at < columns * to.residual.element_bytes; at += cache_line)
      __builtin_prefetch(to.residual[row] + at);
  }
}

struct Int8Loops {
  /// For each row and channel, the epilogue of the sum over taps of `row[tap + channel] * weights[tap's
  /// number][channel]`. The rows are int8 or uint8.
  void (*depthwise)(std::span<const uint8_t* const> rows, DataType type, std::span<const int64_t> taps,
                    Rows<const float> weights, int64_t channels, const QuantizedDestination& to);
  /// Applies the epilogue to `accumulators`.
  void (*finish)(Rows<const float> accumulators, int64_t rows, int64_t columns, const QuantizedDestination& to);
};

const Int8Loops& int8_loops();

}  // namespace ingot::cpu
