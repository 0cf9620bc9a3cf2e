#include "inspect/row_layout.h"

#include <algorithm>

namespace ingot {
namespace {

// Indices beyond any tensor's axes.
constexpr int row_index = 1 << 20;
constexpr int outer_index = row_index + 1;

}  // namespace

BatchAlgebra::BatchAlgebra(std::set<int> size_ids)
    : size_ids_(std::move(size_ids)), size_(Expr::size(*size_ids_.begin(), "N", {1, any_size.max})) {}

Expr BatchAlgebra::with_batch(const Expr& e, const Expr& size) const {
  return substitute(e, [&](const Atom& atom) {
    return atom.kind == Atom::Kind::size && size_ids_.contains(atom.id) ? std::optional(size) : std::nullopt;
  });
}

bool BatchAlgebra::is_invariant(const Expr& e) const {
  bool varies = false;
  for_each_variable(with_batch(e, size_), [&](const Atom& atom) {
    varies |= atom.kind == Atom::Kind::size ? size_ids_.contains(atom.id) : atom.id == row_index;
  });
  return !varies;
}

bool BatchAlgebra::is_batch_size(const Expr& e) const {
  return with_batch(e, size_) == size_;
}

bool BatchAlgebra::fits(const Dims& shape, const RowLayout& layout) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<Expr> rest =
        axis == layout.axis ? exact_quotient(with_batch(shape[axis], size_), size_ * layout.stride) : shape[axis];
    if (!rest || !is_invariant(*rest)) return false;
  }
  return layout.axis < std::ssize(shape);
}

RowLayout BatchAlgebra::leading_layout(const Dims& shape) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!is_invariant(shape[axis])) return {axis, with_batch(shape[axis], 1)};
  }
  return {};
}

Position BatchAlgebra::within_row(const Position& exprs, const Dims& shape, const RowLayout& layout) const {
  Position element;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Expr extent = with_batch(shape[axis], size_);
    if (axis == layout.axis) {
      const Expr outer = Expr::index(outer_index, exact_quotient(extent, size_ * layout.stride).value_or(1));
      element.push_back((outer * size_ + Expr::index(row_index, size_)) * layout.stride +
                        Expr::index(axis, layout.stride));
    } else {
      element.push_back(Expr::index(axis, extent));
    }
  }
  Position result;
  for (const Expr& e : exprs) result.push_back(at_position(with_batch(e, size_), element));
  return result;
}

std::optional<RowLayout> BatchAlgebra::layout_at(const Position& position) const {
  RowLayout layout;
  for (int axis = 0; axis < std::ssize(position); ++axis) {
    if (is_invariant(position[axis])) continue;
    const std::optional<Expr> stride = stride_along(position[axis], row_index);
    if (layout.has_rows() || !stride || !is_invariant(*stride)) return std::nullopt;
    const Expr rest = position[axis] - *stride * Expr::index(row_index, size_);
    const Expr inner = with_batch(rest, 0);
    const std::optional<Expr> outer = exact_quotient(rest - inner, size_ * *stride);
    if (!outer || !is_invariant(*outer) || !is_invariant(inner)) return std::nullopt;
    if (!proves_non_negative(inner) || !proves_less(inner, *stride)) return std::nullopt;
    layout = {axis, *stride};
  }
  return layout;
}

}  // namespace ingot
