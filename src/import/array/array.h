#pragma once

#include <functional>
#include <variant>

#include "base/data_type.h"
#include "graph/graph.h"

// The array API that operators are written in: tensors with NumPy's broadcasting, on top of the graph's builder. An
// axis may be negative wherever one is passed alone. A shape or type error throws `invalid_model`.

namespace ingot::frontend {

class Emitter;
struct GraphFrame;

/// A tensor of the graph being imported. It may be used inside nested subgraphs, which then capture it.
class Array {
 public:
  /// An optional input that was left out.
  Array() = default;
  explicit operator bool() const { return static_cast<bool>(value_); }

  DataType type() const { return value_.element(); }
  /// Differs from `type()` for a coded type, whose values are held in a wider one; see coded.h.
  DataType model_type() const { return coded_type_.value_or(type()); }
  /// The same values, tagged with that model type. The caller knows that the type can represent them.
  Array as_model_type(DataType type) const;
  const Dims& shape() const { return value_.shape(); }
  int rank() const { return value_.rank(); }
  const Expr& dim(int64_t axis) const;
  Expr count() const { return product(shape()); }

  Emitter& emitter() const { return *emitter_; }
  /// As the innermost graph sees it.
  Value value() const;

 private:
  friend class Emitter;
  Emitter* emitter_ = nullptr;
  GraphFrame* frame_ = nullptr;
  Value value_;
  std::optional<DataType> coded_type_;
};

using Arrays = std::vector<Array>;

/// An array, or a number that takes the type of the arrays beside it.
struct ArrayLike {
  ArrayLike(const Array& array) : content(array) {}
  ArrayLike(const Expr& size) : content(size) {}
  ArrayLike(Scalar number) : content(number) {}
  ArrayLike(double number) : content(Scalar(number)) {}
  ArrayLike(int number) : content(Scalar(number)) {}
  ArrayLike(int64_t number) : content(Scalar(number)) {}

  std::variant<Array, Expr, Scalar> content;
};

/// Throws `invalid_model`. `Scope` appends the shapes of the current node's inputs to the message.
template <typename... Args>
[[noreturn]] void fail_validation(fmt::format_string<Args...> format, Args&&... arguments) {
  fail(Code::invalid_model, format, std::forward<Args>(arguments)...);
}

/// In [0, rank).
int normalize_axis(int64_t axis, int rank);
/// In the order given, and without repeats.
Axes normalize_axes(const Shape& axes, int rank);
/// first, first + 1, ..., end - 1.
Axes axis_range(int first, int end);
Dims dims_between(const Dims& dims, int first, int end);
Dims joined(Dims front, const Dims& back);
Dims with_dim(Dims dims, int axis, const Expr& size);

// Arithmetic.

Array apply(Function function, const std::vector<ArrayLike>& operands);
Array apply(Function function, const Array& x);
Array cast(const Array& x, DataType to);
/// Casts a 16-bit float to float32, and leaves other types alone.
Array promoted(const Array& x);

Array operator+(const Array& a, const ArrayLike& b);
Array operator-(const Array& a, const ArrayLike& b);
Array operator*(const Array& a, const ArrayLike& b);
Array operator/(const Array& a, const ArrayLike& b);
Array operator%(const Array& a, const ArrayLike& b);
Array operator+(double a, const Array& b);
Array operator-(double a, const Array& b);
Array operator*(double a, const Array& b);
Array operator/(double a, const Array& b);
Array operator-(const Array& x);
Array operator<(const Array& a, const ArrayLike& b);
Array operator<=(const Array& a, const ArrayLike& b);
Array operator>(const Array& a, const ArrayLike& b);
Array operator>=(const Array& a, const ArrayLike& b);
Array operator&(const Array& a, const ArrayLike& b);
Array operator|(const Array& a, const ArrayLike& b);
Array operator~(const Array& x);
Array equal(const Array& a, const ArrayLike& b);
Array is_nan(const Array& x);
/// Two numbers give int64.
Array where(const Array& condition, const ArrayLike& then, const ArrayLike& otherwise);
Array minimum(const Array& a, const ArrayLike& b);
Array maximum(const Array& a, const ArrayLike& b);
Array clamp(const Array& x, const ArrayLike& low, const ArrayLike& high);

// Broadcasting.

Dims common_shape(Emitter& emitter, const Dims& a, const Dims& b);
Array broadcast_to(const Array& x, const Dims& shape);
/// Requires `x` to have `shape`, and returns it with exactly those expressions. `what` is the error message.
Array conformed(const Array& x, const Dims& shape, std::string_view what);

// Movement.

/// The expressions are over `identity_position(shape)`.
Array reindex(const Array& x, const Dims& shape, op::Reindex how);
/// The caller guarantees equal element counts.
Array reshape(const Array& x, const Dims& shape);
Array flattened(const Array& x);
/// The only element, with rank 0.
Array sole_element(const Array& x);
Array unsqueeze(const Array& x, int64_t axis);
/// Drops axes of size 1.
Array squeeze(const Array& x, const Axes& axes);
/// `x` in a tensor of `rank` axes, starting at `first_axis`; the others have size 1.
Array placed_at(const Array& x, int first_axis, int rank);
Array transpose(const Array& x, const Axes& order);
Array move_axis(const Array& x, int64_t from, int64_t to);
Array slice(const Array& x, int64_t axis, const Expr& start, const Expr& count, int64_t step = 1);
/// One index along an axis, which goes away.
Array pick(const Array& x, int64_t axis, const Expr& index);
Array flip(const Array& x, int64_t axis);
/// Negative amounts crop.
Array pad(const Array& x, int64_t axis, const Expr& before, const Expr& after, Scalar fill = 0);
Array concat(const Arrays& parts, int64_t axis);
Array stack(const Arrays& parts, int64_t axis);
/// One axis as two, of which the first has `outer` elements.
Array split_axis(const Array& x, int64_t axis, const Expr& outer);
/// An axis and the next as one.
Array merge_axes(const Array& x, int64_t axis);

// Indexing by data. Indices are int64 and not negative.

/// Each element's own index along the axis, broadcastable to `x`.
Array indices_along(const Array& x, int64_t axis);
/// As int64, with negative indices counted from the end.
Array wrapped(const Array& indices, const Expr& extent);
/// Each element is `data[source]`, in which datum j is `subscripts[j]`, broadcast to `shape`.
Array gather(const Array& data, const Dims& shape, const Arrays& subscripts, const Position& source);
/// As int64. A length beyond 0 to `most` fails the run, as an index out of range does.
Array checked_lengths(const Array& lengths, const Expr& most);
/// The axis is replaced by those of `indices`.
Array take(const Array& x, const Array& indices, int64_t axis);
/// An index outside the axis, on either side, stands for the nearest one inside.
Array take_clamped(const Array& x, const Array& indices, int64_t axis);
/// The result has the shape of `indices`, whose rank is that of `x`.
Array take_along(const Array& x, const Array& indices, int64_t axis);
Array scatter(const Array& data, const Array& updates, const Arrays& subscripts, op::Scatter how);
Array put_along(const Array& data, const Array& indices, const Array& updates, int64_t axis,
                std::optional<Reduction> combine = {});
/// The offsets of the true elements, in order.
Array true_offsets(const Array& mask);

// Whole axes. Reduced axes stay, with size 1.

Array reduce(const Array& x, Reduction reduction, Axes axes);
Array sum(const Array& x, const Axes& axes);
Array mean(const Array& x, const Axes& axes);
/// Where the greatest (or least) element first (or last) occurs.
Array arg_extreme(const Array& x, Reduction reduction, int64_t axis, bool last = false);
Array cumulative(const Array& x, op::Scan how);

struct TopKResult {
  Array values;
  Array indices;
};
TopKResult top_k(const Array& x, int64_t axis, const Expr& k, bool largest = true);

/// As NumPy's.
Array matmul(const Array& a, const Array& b);
Array softmax(const Array& x, int64_t axis);
Array log_softmax(const Array& x, int64_t axis);
Array normalize(const Array& x, op::Normalize how);

}  // namespace ingot::frontend
