#include "expr/dims.h"

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "expr/polynomial.h"

namespace ingot {

Dims to_dims(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

std::optional<Shape> static_shape(const Dims& dims) {
  Shape shape;
  for (const Expr& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    shape.push_back(dim.offset());
  }
  return shape;
}

Expr product(std::span<const Expr> dims) {
  Expr result = 1;
  for (const Expr& dim : dims) result = result * dim;
  return result;
}

Dims dense_strides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

std::string shape_text(const Dims& dims) {
  if (const std::optional<Shape> shape = static_shape(dims)) return shape_text(*shape);
  return "[" + join(dims, ", ", [](const Expr& dim) { return to_string(dim); }) + "]";
}

Position identity_position(const Dims& shape, int first_axis) {
  Position position;
  for (const Expr& extent : shape) position.push_back(Expr::index(first_axis++, extent));
  return position;
}

Expr flatten(const Position& position, const Dims& shape) {
  ensure(position.size() == shape.size(), "a position has one coordinate an axis");
  Expr offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

Position unflatten(const Expr& offset, const Dims& shape) {
  size_t outermost = 0;
  while (outermost < shape.size() && shape[outermost] == 1) ++outermost;
  Position position(shape.size());
  Expr rest = offset;
  // From the inside out, since each size is easier to see in the offset than their product is.
  for (size_t axis = shape.size(); axis-- > outermost;) {
    position[axis] = axis == outermost ? rest : mod(rest, shape[axis]);
    if (axis != outermost) rest = floor_div(rest, shape[axis]);
  }
  return position;
}

Expr at_position(const Expr& e, const Position& position) {
  if (!e.varies()) return e;
  return substitute(e, [&](const Atom& atom) -> std::optional<Expr> {
    if (atom.kind != Atom::Kind::index) return std::nullopt;
    ensure(static_cast<size_t>(atom.id) < position.size(), "a position has a coordinate for each index");
    return position[atom.id];
  });
}

Position at_position(const Position& exprs, const Position& position) {
  Position result;
  for (const Expr& e : exprs) result.push_back(at_position(e, position));
  return result;
}

bool uses_index(const Expr& e, int axis) {
  bool used = false;
  for_each_variable(e, [&](const Atom& atom) { used |= atom.kind == Atom::Kind::index && atom.id == axis; });
  return used;
}

std::optional<Expr> stride_along(const Expr& e, int axis) {
  std::vector<Term> stride;
  for (const Term& term : e.terms()) {
    for (size_t position = 0; position < term.factors.size(); ++position) {
      const Atom& atom = *term.factors[position];
      if (atom.kind == Atom::Kind::index && atom.id == axis) {
        stride.push_back(polynomial::without_factor(term, position));
      } else if (uses_index(atom.left, axis) || uses_index(atom.right, axis)) {
        return std::nullopt;
      }
    }
  }
  const Expr sum = Expr::sum(0, std::move(stride));
  return sum.varies() ? std::nullopt : std::optional(sum);
}

std::optional<Strided> as_strided(const Expr& e, int rank) {
  Strided result;
  for (int axis = 0; axis < rank; ++axis) {
    const std::optional<Expr> stride = stride_along(e, axis);
    if (!stride) return std::nullopt;
    result.strides.push_back(*stride);
  }
  result.offset = substitute(e, [&](const Atom& atom) {
    return atom.kind == Atom::Kind::index && atom.id < rank ? std::optional(Expr(0)) : std::nullopt;
  });
  return result.offset.varies() ? std::nullopt : std::optional(result);
}

}  // namespace ingot
