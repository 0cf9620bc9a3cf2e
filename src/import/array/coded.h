#pragma once

#include "import/array/emitter.h"

// The coded types of base/data_type.h. Nothing in a graph computes on them: an Array holds their values in a wider
// type, and they are packed only in constants and at the graph's inputs and outputs.

namespace ingot::frontend {

/// float32, int8 or uint8 for a coded type; otherwise the type itself.
DataType holding_type(DataType type);

/// The `bits`-wide fields of each byte, from the lowest up, along the last axis.
Array unpacked(const Array& bytes, int bits);

Array decoded_constant(Emitter& emitter, const Tensor& tensor);
/// Decodes a graph's input, and encodes its output. Types that are not coded pass through.
Array decoded(Emitter& emitter, Value input);
Value encoded(const Array& x);

/// The options of ONNX's Cast.
struct CastOptions {
  /// Of float8e8m0. All other floats round to nearest even.
  enum class Rounding { up, down, nearest };

  bool saturates = true;  ///< Otherwise an 8-bit float overflows to infinity, or to NaN if it has none.
  Rounding rounding = Rounding::up;
};

/// A cast to any type.
Array cast_with_options(const Array& x, DataType to, CastOptions how = {});

/// Whether an operator's outputs are elements of its first input, whatever their type.
bool only_moves(std::string_view op_type);
/// Whether an operator that does more than that may be given coded types.
bool reads_coded_types(std::string_view op_type);

}  // namespace ingot::frontend
