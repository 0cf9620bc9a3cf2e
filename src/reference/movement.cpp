// Reindex, Concat, Gather and Scatter.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/data_type.h"
#include "base/shape.h"
#include "graph/indexing.h"
#include "reference/arithmetic.h"
#include "reference/kinds.h"
#include "reference/strided_copy.h"

namespace ingot::reference {
namespace {

void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count = 1) {
  if (count == 0) return;
  const size_t width = size_of(from.type());
  std::memcpy(static_cast<std::byte*>(to.raw_data()) + to_offset * width,
              static_cast<const std::byte*>(from.raw_data()) + from_offset * width, count * width);
}

/// The row-major offset in `shape` of the coordinates, for one element.
int64_t locate(const Position& coordinates, const Shape& shape, const Sizes& sizes, const Shape& position,
               const Shape& data = {}) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t coordinate = ingot::evaluate(coordinates[axis], sizes, position, data);
    ensure(coordinate >= 0 && coordinate < shape[axis], "a position lies within its tensor");
    offset = offset * shape[axis] + coordinate;
  }
  return offset;
}

/// Reads the subscripts of a Gather or a Scatter, and checks them.
class Subscripts {
 public:
  Subscripts(std::span<const Tensor> tensors, const Position& coordinates, const Sizes& sizes)
      : tensors_(tensors), data_(tensors.size()) {
    for (int id = 0; id < std::ssize(tensors); ++id) {
      extents_.push_back(ingot::evaluate(datum_extent(coordinates, id), sizes));
    }
  }

  const Shape& at(int64_t offset) {
    for (size_t id = 0; id < tensors_.size(); ++id) {
      data_[id] = tensors_[id].data<int64_t>()[offset];
      if (data_[id] < 0 || data_[id] >= extents_[id]) {
        fail(Code::invalid_argument, Remedy{"check the indices"}, "index {} is out of range for an axis of size {}",
             data_[id], extents_[id]);
      }
    }
    return data_;
  }

 private:
  std::span<const Tensor> tensors_;
  Shape extents_;
  Shape data_;
};

/// A fast path for the transposes, slices and broadcasts that are applied to weights.
std::optional<Tensor> reindex_by_strides(const op::Reindex& reindex, const Invocation& call) {
  const Tensor& input = call.inputs[0];
  if (!reindex.guards.empty()) return std::nullopt;
  const Expr offset = flatten(with_sizes(reindex.source, call.sizes), to_dims(input.shape()));
  const std::optional<Strided> strided = as_strided(offset, static_cast<int>(call.shape.size()));
  if (!strided) return std::nullopt;

  const int64_t first = ingot::evaluate(strided->offset, call.sizes);
  const Shape strides = ingot::evaluate(strided->strides, call.sizes);
  const Shape dense = dense_strides(call.shape);
  bool keeps_offsets = first == 0 && element_count(call.shape) == input.element_count();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    keeps_offsets = keeps_offsets && (call.shape[axis] == 1 || strides[axis] == dense[axis]);
  }
  if (keeps_offsets) return input.reshaped(call.shape);
  Tensor result = call.new_result();
  copy_strided(input, first, strides, result);
  return result;
}

/// An expression as the sum of a part that is fixed along the last axis, and one that depends on nothing else.
struct Separated {
  Expr by_row;
  Shape by_column;
};

std::optional<Separated> separate(const Expr& e, const Invocation& call) {
  const int last = static_cast<int>(call.shape.size()) - 1;
  Expr by_column = 0;
  for (const Term& term : e.terms()) {
    const Expr part = Expr::sum(0, {term});
    if (uses_index(part, last)) by_column = by_column + part;
  }
  for (int axis = 0; axis < last; ++axis) {
    if (uses_index(by_column, axis)) return std::nullopt;
  }
  Separated parts = {e - by_column, {}};
  for (Shape position(call.shape.size()); position.back() < call.shape.back(); ++position.back()) {
    parts.by_column.push_back(ingot::evaluate(by_column, call.sizes, position));
  }
  return parts;
}

/// A fast path for large tensors that are padded, sampled, or transposed and then flattened. It evaluates the index
/// expressions once per row and once per column.
std::optional<Tensor> reindex_by_rows(const op::Reindex& reindex, const Invocation& call) {
  constexpr int64_t fewest_elements = 1 << 8;
  const Tensor& input = call.inputs[0];
  if (element_count(call.shape) < fewest_elements) return std::nullopt;
  std::vector<Expr> exprs = with_sizes(reindex.guards, call.sizes);
  exprs.push_back(flatten(with_sizes(reindex.source, call.sizes), to_dims(input.shape())));
  std::vector<Separated> parts;
  for (const Expr& e : exprs) {
    std::optional<Separated> separated = separate(e, call);
    if (!separated) return std::nullopt;
    parts.push_back(std::move(*separated));
  }

  Tensor result = call.new_result();
  const int64_t columns = call.shape.back();
  const int64_t available = input.element_count();
  // A row falls into equal pieces, each of which is one contiguous read or all padding. Usually it is one piece.
  const Shape& offsets = parts.back().by_column;
  int64_t piece = columns;
  for (int64_t column = 1; column < columns; ++column) {
    const auto changes = [&](const Separated& guard) { return guard.by_column[column] != guard.by_column[column - 1]; };
    if (offsets[column] != offsets[column - 1] + 1 || std::any_of(parts.begin(), parts.end() - 1, changes))
      piece = std::gcd(piece, column);
  }
  const size_t width = size_of(input.type());
  const auto* from = static_cast<const std::byte*>(input.raw_data());
  auto* to = static_cast<std::byte*>(result.raw_data());
  Shape starts(parts.size());
  for_each_position({call.shape.begin(), call.shape.end() - 1}, [&](const Shape& position, int64_t row) {
    for (size_t at = 0; at < parts.size(); ++at) starts[at] = ingot::evaluate(parts[at].by_row, call.sizes, position);
    for (int64_t column = 0; column < columns; column += piece) {
      bool is_read = true;
      for (size_t guard = 0; guard + 1 < parts.size(); ++guard) {
        is_read = is_read && starts[guard] + parts[guard].by_column[column] >= 0;
      }
      if (!is_read) {
        for (int64_t at = 0; at < piece; ++at) set_element(result, row * columns + column + at, reindex.fill);
        continue;
      }
      const int64_t offset = starts.back() + offsets[column];
      ensure(offset >= 0 && offset + piece <= available, "a Reindex reads within its input");
      std::memcpy(to + (row * columns + column) * width, from + offset * width, piece * width);
    }
  });
  return result;
}

}  // namespace

Tensor compute(const op::Reindex& reindex, const Invocation& call) {
  if (element_count(call.shape) == 0) return call.new_result();
  if (std::optional<Tensor> result = reindex_by_strides(reindex, call)) return std::move(*result);
  if (std::optional<Tensor> result = reindex_by_rows(reindex, call)) return std::move(*result);

  const Tensor& input = call.inputs[0];
  Tensor result = call.new_result();
  for_each_position(call.shape, [&](const Shape& position, int64_t offset) {
    const auto holds = [&](const Expr& guard) { return ingot::evaluate(guard, call.sizes, position) >= 0; };
    if (std::ranges::all_of(reindex.guards, holds)) {
      copy_elements(input, locate(reindex.source, input.shape(), call.sizes, position), result, offset);
    } else {
      set_element(result, offset, reindex.fill);
    }
  });
  return result;
}

Tensor compute(const op::Concat& concat, const Invocation& call) {
  Tensor result = call.new_result();
  if (result.element_count() == 0) return result;
  const int64_t rows = element_count({call.shape.begin(), call.shape.begin() + concat.axis});
  const int64_t result_row = result.element_count() / rows;
  int64_t start = 0;
  for (const Tensor& part : call.inputs) {
    const int64_t part_row = part.element_count() / rows;
    for (int64_t row = 0; row < rows; ++row) {
      copy_elements(part, row * part_row, result, row * result_row + start, part_row);
    }
    start += part_row;
  }
  return result;
}

Tensor compute(const op::Gather& gather, const Invocation& call) {
  const Tensor& data = call.inputs[0];
  Subscripts subscripts(call.inputs.subspan(1), gather.source, call.sizes);
  Tensor result = call.new_result();
  for_each_position(call.shape, [&](const Shape& position, int64_t offset) {
    copy_elements(data, locate(gather.source, data.shape(), call.sizes, position, subscripts.at(offset)), result,
                  offset);
  });
  return result;
}

Tensor compute(const op::Scatter& scatter, const Invocation& call) {
  const Tensor& updates = call.inputs[1];
  Subscripts subscripts(call.inputs.subspan(2), scatter.target, call.sizes);
  Tensor result = call.new_result();
  copy_elements(call.inputs[0], 0, result, 0, result.element_count());
  for_each_position(updates.shape(), [&](const Shape& position, int64_t offset) {
    const int64_t target = locate(scatter.target, call.shape, call.sizes, position, subscripts.at(offset));
    if (scatter.combine) {
      set_element(result, target,
                  combine(*scatter.combine, element_at(result, target), element_at(updates, offset), call.element));
    } else {
      copy_elements(updates, offset, result, target);
    }
  });
  return result;
}

}  // namespace ingot::reference
