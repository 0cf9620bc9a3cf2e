#pragma once

#include <set>

#include "expr/dims.h"

// Where the rows of a batch lie in a tensor, and how an index expression moves them.

namespace ingot {

/// With N rows, row r has the coordinates (outer * N + r) * stride + inner along `axis`, for each inner < stride.
/// That covers a batch axis that was merged with others, on either side.
struct RowLayout {
  int axis = -1;  ///< -1: the tensor has no rows, and is the same whatever the batch.
  Expr stride = 1;

  bool has_rows() const { return axis >= 0; }
  RowLayout along(int other) const { return has_rows() ? RowLayout{other, stride} : *this; }
  bool operator==(const RowLayout&) const = default;
};

/// Index algebra over a batch of N >= 1 rows. Each answer is conservative: "no" means "not proved".
class BatchAlgebra {
 public:
  /// The sizes with these ids all equal N.
  explicit BatchAlgebra(std::set<int> size_ids);

  /// Whether `e` is the same for every N and every row.
  bool is_invariant(const Expr& e) const;
  bool is_batch_size(const Expr& e) const;
  /// Whether the shape has room for whole rows as the layout says, and N nowhere else.
  bool fits(const Dims& shape, const RowLayout& layout) const;
  /// The layout in which N is the outermost part of the first axis that it occurs in.
  RowLayout leading_layout(const Dims& shape) const;

  /// `exprs`, which are over the indices of `shape`, at any element of any row. The layout must fit the shape.
  Position within_row(const Position& exprs, const Dims& shape, const RowLayout& layout) const;
  /// For a result of `within_row`: the layout under which it stays in the same row, at an offset that is the same for
  /// every N and every row.
  std::optional<RowLayout> layout_at(const Position& position) const;

 private:
  /// With each of the batch's sizes replaced by `size`.
  Expr with_batch(const Expr& e, const Expr& size) const;

  std::set<int> size_ids_;
  Expr size_;
};

}  // namespace ingot
