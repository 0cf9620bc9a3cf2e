#pragma once

#include "graph/inspect.h"

// Small patterns that several passes look for.

namespace ingot::passes {

/// float32 or a 16-bit float: the types that heavy nodes run in. Their float attributes are too coarse for float64.
bool is_kernel_float(DataType type);

std::optional<double> uniform_number(Value value);
/// The elements of a float32 constant, or else null.
const Tensor* stored_floats(Value value);
/// Whether `got` equals `want`, allowing for an exporter's rounding to `type`.
bool is_near(double got, double want, DataType type);

struct WithNumber {
  Value value;
  double number = 0;
};

/// A commutative `function` of a value and a number.
std::optional<WithNumber> with_number(Value value, Function function);
/// A float multiplied or divided by a number, with the finite factor.
std::optional<WithNumber> as_scaled(Value value);

struct Clamp {
  Value argument;
  double low = 0;
  double high = 0;
};

/// Finite lower and upper bounds on a value, in either order.
std::optional<Clamp> as_clamp(Value value);

/// The inputs in which the node is positively homogeneous: scaling them all by s > 0 scales the result by s. Empty for
/// any other node.
Values homogeneous_inputs(Value value);
/// Whether f(s * x) = s * f(x) for s > 0.
bool is_homogeneous(const Activation& activation);

/// The input of a Reindex, or else the value itself.
Value before_movement(Value value);
/// The input of a reshape, or else the value itself.
Value before_reshape(Value value);

/// One element of a value, for following data back through movement.
struct ElementRef {
  Value value;
  Position position;

  /// The element of `value` at the identity position over its shape.
  static ElementRef of(Value value);
  /// The element of `value` that a reshape to `shape` puts at the identity position.
  static ElementRef reshaped(Value value, const Dims& shape);

  /// The same element, before any unguarded Reindex.
  ElementRef at_source() const;
  /// The source of what a Map reads for this element.
  ElementRef argument(int number) const { return ElementRef{value.input(number), position}.at_source(); }
  bool varies_along(int axis) const;
};

/// The element that a Gather with `count` subscripts reads, traced back through any Reindex of its data, unless that
/// would drop a subscript.
ElementRef gathered_element(Value data, const Position& source, size_t count);

/// Visits each floor_div and mod in `e`, nested ones too.
void for_each_division(const Expr& e, const std::function<void(const Atom&)>& visit);

}  // namespace ingot::passes
