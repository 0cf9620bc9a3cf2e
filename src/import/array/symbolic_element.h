#pragma once

#include <span>
#include <variant>

#include "graph/graph.h"

namespace ingot::frontend {

/// An element that is known only at run time. Two with the same tensor and offset are equal.
struct Unknown {
  Value tensor;
  int64_t offset = 0;
};

/// A function of the sizes. Only a float has a denominator other than 1, and that is never negative.
struct Ratio {
  Expr numerator;
  Expr denominator = 1;
};

/// What is known about one element of a tensor.
using SymbolicElement = std::variant<Unknown, Scalar, Ratio>;

/// An integer or a whole float as an expression.
std::optional<Expr> as_expr(const SymbolicElement& element);
/// A Scalar of that type if `value` is constant.
SymbolicElement element_from(const Expr& value, DataType type);

/// `function` of arguments of type `argument`, if a `SymbolicElement` can express exactly what a run would compute.
std::optional<SymbolicElement> apply_symbolically(Function function, std::span<const SymbolicElement> arguments,
                                                  DataType argument, DataType result);

}  // namespace ingot::frontend
