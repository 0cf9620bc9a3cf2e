#pragma once

#include <ingot/tensor.h>

#include "expr/expr.h"

namespace ingot {

/// A symbolic shape, or strides.
using Dims = std::vector<Expr>;
/// One coordinate an axis.
using Position = std::vector<Expr>;

Dims to_dims(const Shape& shape);
/// The shape, if all of it is constant.
std::optional<Shape> static_shape(const Dims& dims);
Expr product(std::span<const Expr> dims);
Dims dense_strides(const Dims& dims);
/// "2x16" if all is constant, else "[batch, 16]".
std::string shape_text(const Dims& dims);

/// (i0, i1, ...) over `shape`, with axes numbered from `first_axis`.
Position identity_position(const Dims& shape, int first_axis = 0);
/// The row-major offset of `position` in `shape`.
Expr flatten(const Position& position, const Dims& shape);
/// The inverse of `flatten`, for an offset that lies within the shape.
Position unflatten(const Expr& offset, const Dims& shape);

/// `e` with each index replaced by that coordinate of `position`.
Expr at_position(const Expr& e, const Position& position);
Position at_position(const Position& exprs, const Position& position);

bool uses_index(const Expr& e, int axis);
/// The stride `s` for which `e` is `s * index + rest`, where `s` holds only sizes and `rest` lacks that index.
std::optional<Expr> stride_along(const Expr& e, int axis);

/// `offset + sum(strides[axis] * index[axis])`.
struct Strided {
  Expr offset;
  Dims strides;
};
std::optional<Strided> as_strided(const Expr& e, int rank);

}  // namespace ingot
