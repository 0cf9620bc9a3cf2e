#pragma once

#include "graph/ops.h"

// Vector loops over plain arrays, in the best instruction set that the CPU has.

namespace ingot::cpu {

/// `out[i] = f(in[0][i], in[1][i], ...)`. `out` may be one of the inputs.
using Loop = void (*)(void* out, const void* const* in, int64_t count);
/// Reduces each of `lines` runs of `width` elements to one element.
using LineReducer = void (*)(void* out, const void* in, int64_t lines, int64_t width);

/// Rows of floats, `stride` elements apart.
template <typename Float>
struct Rows {
  Float* data = nullptr;
  int64_t stride = 0;

  Float* operator[](int64_t row) const { return data + row * stride; }
  /// The rows from that element on. Null stays null.
  Rows from(int64_t row, int64_t column) const { return {data ? (*this)[row] + column : nullptr, stride}; }
};

/// A function of two arguments, of which one has a single element for each line.
using ScalarLoop = void (*)(Rows<float> out, Rows<const float> many, Rows<const float> scalars, int64_t lines,
                            int64_t width);

/// Where a MatMul's or a Conv's result goes, and the epilogue to apply on the way. Absent operands are
/// null.
struct Destination {
  Rows<float> result;
  const Epilogue* epilogue = nullptr;
  const float* bias = nullptr;
  Rows<const float> residual = {};

  Destination from(int64_t row, int64_t column) const {
    return {result.from(row, column), epilogue, bias ? bias + column : nullptr, residual.from(row, column)};
  }
};

struct VectorLoops {
  const char* instruction_set;
  /// Of the functions from float32 to float32. Null for those that have no vector form.
  Loop (*float_loop)(Function function);
  /// The same for the arithmetic of two arguments, with the scalar at `position`.
  ScalarLoop (*scalar_float_loop)(Function function, int position);
  LineReducer (*float_reducer)(Reduction reduction);
  /// Between float32 and a stored int8, uint8 or narrower float, as a cast converts. Null for other types.
  Loop (*widening_loop)(DataType type);
  Loop (*narrowing_loop)(DataType type);
  /// A Quantize and a Dequantize of stored int8 or uint8, by the first elements of a float32 scale and zero point.
  Loop (*quantizing_loop)(DataType type);
  Loop (*dequantizing_loop)(DataType type);
  Loop add_doubles;
  /// Applies the epilogue to `accumulators`, which may be the result itself.
  void (*finish)(Rows<const float> accumulators, int64_t rows, int64_t columns, const Destination& to);
  /// Replaces each row of `scores`, which is padded to whole vectors, by its softmax, after the scale, the bias and the
  /// mask of `how`. `bias` may be null. A row that is all -inf gives zeros.
  void (*softmax)(Rows<float> scores, int64_t rows, int64_t count, const op::Attention& how, Rows<const float> bias);
};

const VectorLoops& vector_loops();

}  // namespace ingot::cpu
