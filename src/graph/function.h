#pragma once

#include <ingot/tensor.h>

#include <optional>
#include <string_view>

#include "base/scalar.h"

namespace ingot {

/// The scalar functions. Arguments share one type, which is also the result's, unless a comment says otherwise.
/// Integers wrap, 16-bit floats are computed in float32, and no function traps.
enum class Function {
  // Any number.
  neg,
  abs,
  sign,  // Keeps NaN.
  relu,  // Keeps NaN.
  add,
  sub,
  mul,
  div,   // Integers truncate, and x / 0 is 0.
  mod,   // Takes the divisor's sign. For integers x mod 0 is 0.
  fmod,  // Takes the dividend's sign. For integers x fmod 0 is 0.
  pow,   // For integers a negative exponent gives 0, unless the base is 1 or -1.
  // Any type. NaN wins.
  min,
  max,
  // Floats.
  floor,
  ceil,
  round,  // Ties go to even.
  sqrt,
  rsqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  gelu,
  gelu_tanh,
  // Integers and booleans, for which they are the logical operations.
  bit_not,
  bit_and,
  bit_or,
  bit_xor,
  // Integers. The count is read as unsigned; from the type's width on, every bit is shifted out.
  shift_left,
  shift_right,
  // Any type; the result is boolean.
  equal,
  less,
  less_equal,
  // (boolean, T, T).
  select,
  // To the result's type, as `Scalar::as` converts.
  cast,
  // To a type of the same width.
  bitcast,
};

std::string_view name_of(Function function);
std::optional<Function> function_named(std::string_view name);
int arity_of(Function function);
/// Whether recomputing it for each reader costs less than a trip through memory.
bool is_cheap(Function function);

/// Ways to combine many elements. NaN wins `min` and `max`, which on booleans are "all" and "any".
enum class Reduction { sum, product, min, max };

std::string_view name_of(Reduction reduction);
Function function_of(Reduction reduction);
/// The result for no elements.
Scalar identity_of(Reduction reduction, DataType type);

}  // namespace ingot
