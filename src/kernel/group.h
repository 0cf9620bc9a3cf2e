#pragma once

#include "kernel/fuse.h"

namespace ingot::kernel {

/// The element of a value that a kernel needs at each point of its loops, and how the kernel gets it.
struct ElementExpr {
  enum class Kind { loaded, computed, literal, subscript };

  Value value;
  Position position;
  std::vector<Expr> guards = {};  ///< Where one fails, the position may be out of range and the result is not used.
  Kind kind = Kind::loaded;

  Scalar literal = {};
  Expr extent = {};                 ///< Of a subscript, whose datum has this element's number for its id.
  std::vector<int> arguments = {};  ///< Other elements.
  /// For each argument of a Reindex or a Concat: where it is chosen, given that no earlier one is.
  std::vector<std::vector<Expr>> conditions = {};
};

/// A fusion group: a kernel under construction. It grows backwards from its root value: each element is a load until it
/// is expanded into the elements that it is computed from. Its loops run over that value, and over the rows of folds.
class Group {
 public:
  /// A group for all of `root`.
  explicit Group(Value root);
  /// A group for the parts of a Concat from `first` to just before `last`, the first of which begins at `start`.
  Group(Value concat, int first, int last, const Expr& start);

  /// The root is element 0. Each change only appends.
  const std::vector<ElementExpr>& elements() const { return elements_; }
  bool has_fold() const { return has_fold_; }

  /// About how many times the element is evaluated.
  double evaluations(int element) const;

  /// Takes the axes along which a statistic is repeated as the columns, if they make rows of that length.
  void find_columns(int statistic, const Expr& row_length);
  /// Whether the kernel stays within its bounds if `count` elements like this one are expanded.
  bool can_expand(int element, int count) const;
  void expand(int element);

  /// Whether the loops visit each position in the element's value exactly once.
  bool can_store(int element) const;
  void store(int element) { stores_.push_back(element); }

  FusedKernel finish(const Layouts& layouts) const;

 private:
  friend class Emitter;

  int add(ElementExpr element);
  /// An element of `input`, for `reader` where the conditions hold. Unset if they never do.
  std::optional<int> add_conditional(ElementExpr& reader, Value input, Position position, std::vector<Expr> conditions);
  void expand_concat(ElementExpr& element, int first, int last, Expr start);
  void expand_gather(ElementExpr& element);
  void expand_reduce(ElementExpr& element);

  bool has_columns() const;
  bool varies_in_row(const ElementExpr& element) const;
  std::vector<int> axes_where(bool is_column) const;
  Dims extents_of(const std::vector<int>& axes) const;

  Dims extents_;
  std::vector<bool> is_column_;
  bool has_fold_ = false;
  std::vector<ElementExpr> elements_;
  std::vector<int> stores_ = {0};
};

}  // namespace ingot::kernel
