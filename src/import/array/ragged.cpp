#include "import/array/ragged.h"

#include <algorithm>

#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

/// The shape of all the tensors, if they are known to have one.
std::optional<Dims> uniform_shape(const ElementType& element) {
  Dims shape;
  for (const auto& dim : element.dims) {
    if (!dim) return std::nullopt;
    shape.push_back(*dim);
  }
  return shape;
}

Expr read_total(const Array& counts) {
  return counts.emitter().read_count(sole_element(sum(counts, {0})), any_size.max);
}

void require_none(const Array& flags, std::string message) {
  flags.emitter().builder().require(-read_total(cast(flags, DataType::int64)), std::move(message));
}

Array table_row(Emitter& emitter, const Dims& shape) {
  return unsqueeze(emitter.integers(joined(shape, {product(shape)})), 0);
}

/// Where a tensor starts among the values.
Expr start_of(const Ragged& sequence, const Expr& position) {
  if (position == 0) return 0;
  if (position == sequence.length()) return sequence.values.dim(0);
  if (const auto shape = uniform_shape(sequence.element)) return position * product(*shape);
  return read_total(slice(pick(sequence.table, 1, sequence.element.rank()), 0, 0, position));
}

/// `x` with the rows from `first` up to `end` replaced.
Array spliced(const Array& x, const Expr& first, const Expr& end, Arrays rows) {
  rows.insert(rows.begin(), slice(x, 0, 0, first));
  rows.push_back(slice(x, 0, end, max(x.dim(0) - end, 0)));
  return concat(rows, 0);
}

/// For a tensor of `shape` that is cut along `axis` into `lengths`, where each element lies among the parts' values.
Array places_in_parts(const Dims& shape, int axis, const Array& lengths) {
  Emitter& emitter = lengths.emitter();
  const Expr outer = product(dims_between(shape, 0, axis));
  const Expr inner = product(dims_between(shape, axis + 1, std::ssize(shape)));
  const Array ends = cumulative(lengths, {});
  const Array end_counts = put_along(emitter.full(DataType::int64, {shape[axis] + 1}, 0), ends,
                                     emitter.full(DataType::int64, ends.shape(), 1), 0, Reduction::sum);
  const Array part = slice(cumulative(end_counts, {}), 0, 0, shape[axis]);
  const Array start = take(ends - lengths, part, 0);
  const Array first_row = start * (outer - 1) + emitter.arange(shape[axis]);
  const Dims rows_shape = {outer, shape[axis]};
  const Array rows = emitter.iota(rows_shape, Expr::index(0, outer)) * take(lengths, part, 0) + first_row;
  return flattened(unsqueeze(rows, 2) * inner + emitter.arange(inner));
}

/// The caller guarantees that the lengths add up.
Ragged cut_into_parts(const Array& x, int axis, const Array& lengths) {
  Emitter& emitter = x.emitter();
  Ragged parts = {element_type_of(x), flattened(x), {}};
  parts.element.dims[axis].reset();
  if (product(dims_between(x.shape(), 0, axis)) != 1) {
    parts.values = put_along(emitter.full(x.type(), parts.values.shape(), 0), places_in_parts(x.shape(), axis, lengths),
                             parts.values, 0);
  }
  Arrays columns;
  for (const auto& dim : parts.element.dims) columns.push_back(dim ? emitter.iota(lengths.shape(), *dim) : lengths);
  columns.push_back(lengths * product(with_dim(x.shape(), axis, 1)));
  parts.table = stack(columns, 1);
  return parts;
}

/// The size that all the tensors must have along an axis.
Expr shared_size(const Ragged& sequence, int axis) {
  if (const auto& known = sequence.element.dims[axis]) return *known;
  const Array sizes = pick(sequence.table, 1, axis);
  const Expr first = sizes.emitter().read_count(pick(sizes, 0, 0), any_size.max);
  require_none(~equal(sizes, first), fmt::format("the tensors of the sequence differ along axis {}", axis));
  return first;
}

void require_some(const Ragged& sequence) {
  sequence.table.emitter().builder().require(sequence.length() - 1, "the sequence is empty");
}

}  // namespace

ElementType element_type_of(const Array& x) {
  return {x.type(), {x.shape().begin(), x.shape().end()}};
}

std::optional<ElementType> common_type(ElementType a, const ElementType& b) {
  if (a.type != b.type || a.rank() != b.rank()) return std::nullopt;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.dims[axis] != b.dims[axis]) a.dims[axis].reset();
  }
  return a;
}

Ragged ragged_from(Emitter& emitter, const Arrays& tensors, const ElementType& element) {
  Arrays values = {emitter.full(element.type, {0}, 0)};
  Arrays rows = {emitter.full(DataType::int64, {0, element.rank() + 1}, 0)};
  for (const Array& x : tensors) {
    values.push_back(flattened(x));
    rows.push_back(table_row(emitter, x.shape()));
  }
  return {element, concat(values, 0), concat(rows, 0)};
}

Ragged ragged_split(const Array& x, int axis, const Array& lengths) {
  require_none((lengths < 0) | (lengths > x.dim(axis)), "a part has a negative length, or is longer than the whole");
  x.emitter().require_equal(read_total(lengths), x.dim(axis), "the parts do not add up to the whole");
  return cut_into_parts(x, axis, lengths);
}

Ragged ragged_equal_parts(const Array& x, int axis, const Expr& count, const Expr& each) {
  Dims by_part = with_dim(x.shape(), axis, each);
  by_part.insert(by_part.begin() + axis, count);
  const Array whole = conformed(x, with_dim(x.shape(), axis, count * each), "the parts do not add up to the whole");
  return ragged_unstack(reshape(whole, by_part), axis);
}

Ragged ragged_chunks(const Array& x, int axis, const Expr& each) {
  if (const auto whole = exact_quotient(x.dim(axis), each)) return ragged_equal_parts(x, axis, *whole, each);
  const Expr count = ceil_div(x.dim(axis), each);
  const Array lengths = x.emitter().iota({count}, min(each, x.dim(axis) - Expr::index(0, count) * each));
  return cut_into_parts(x, axis, lengths);
}

Ragged ragged_unstack(const Array& x, int axis) {
  const Array slices = move_axis(x, axis, 0);
  const Dims shape = dims_between(slices.shape(), 1, x.rank());
  return {{x.type(), {shape.begin(), shape.end()}},
          flattened(slices),
          broadcast_to(table_row(x.emitter(), shape), {x.dim(axis), x.rank()})};
}

Array ragged_at(const Ragged& sequence, const Expr& position) {
  Dims shape;
  for (const auto& dim : sequence.element.dims) {
    if (dim) {
      shape.push_back(*dim);
    } else {
      const Array size = pick(pick(sequence.table, 0, position), 0, std::ssize(shape));
      shape.push_back(size.emitter().read_count(size, any_size.max));
    }
  }
  return reshape(slice(sequence.values, 0, start_of(sequence, position), product(shape)), shape);
}

Ragged ragged_insert(const Ragged& sequence, const Expr& position, const Array& x) {
  const auto element = common_type(sequence.element, element_type_of(x));
  if (!element) {
    fail(Code::unsupported, Remedy{"give them all one type and rank"},
         "the tensors of a sequence whose length only the run knows differ in type or rank");
  }
  const Expr start = start_of(sequence, position);
  return {*element, spliced(sequence.values, start, start, {flattened(x)}),
          spliced(sequence.table, position, position, {table_row(x.emitter(), x.shape())})};
}

Ragged ragged_erase(const Ragged& sequence, const Expr& position) {
  return {sequence.element,
          spliced(sequence.values, start_of(sequence, position), start_of(sequence, position + 1), {}),
          spliced(sequence.table, position, position + 1, {})};
}

Array ragged_concat(const Ragged& sequence, int64_t axis) {
  const int along = normalize_axis(axis, sequence.element.rank());
  if (sequence.element.dims[along]) return merge_axes(ragged_stack(sequence, along), along);
  require_some(sequence);
  const Array lengths = pick(sequence.table, 1, along);
  Dims shape;
  for (int other = 0; other < sequence.element.rank(); ++other) {
    shape.push_back(other == along ? read_total(lengths) : shared_size(sequence, other));
  }
  if (product(dims_between(shape, 0, along)) == 1) return reshape(slice(sequence.values, 0, 0, product(shape)), shape);
  return reshape(take(sequence.values, places_in_parts(shape, along, lengths), 0), shape);
}

Array ragged_stack(const Ragged& sequence, int64_t axis) {
  require_some(sequence);
  Dims shape = {sequence.length()};
  for (int other = 0; other < sequence.element.rank(); ++other) shape.push_back(shared_size(sequence, other));
  return move_axis(reshape(slice(sequence.values, 0, 0, product(shape)), shape), 0, axis);
}

}  // namespace ingot::frontend
