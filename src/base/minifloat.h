#pragma once

#include <ingot/tensor.h>

namespace ingot {

/// A float of 8 or 4 bits. Below its sign bit, if it has one, a code grows with the magnitude.
struct Minifloat {
  int mantissa_bits;
  int bias;
  int sign_bit;  ///< Its value in the code, or 0.
  int largest_code;
  int nan_code;  ///< -1 if there is none. Where it is the sign bit, there is no negative zero.
  bool has_infinity = false;
  bool has_subnormals = true;

  static Minifloat of(DataType type);

  double decode(int code) const;
  /// Rounds to nearest even, and saturates. A type without NaN takes negative zero for it, as ONNX does.
  int encode(double value) const;
  double largest() const { return decode(largest_code); }
};

}  // namespace ingot
