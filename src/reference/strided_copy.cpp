#include "reference/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "base/data_type.h"
#include "base/reporter.h"
#include "base/shape.h"

namespace ingot::reference {
namespace {

struct CopyAxis {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

/// In tiles, so that a transpose uses each cache line that it touches in full.
template <size_t Width>
void copy_plane(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns) {
  constexpr int64_t tile = 16;
  constexpr int64_t long_run = 1 << 16;
  constexpr auto width = static_cast<int64_t>(Width);
  const int64_t tile_columns = std::abs(columns.from_stride) <= 1 ? long_run : tile;
  for (int64_t top = 0; top < rows.size; top += tile) {
    for (int64_t left = 0; left < columns.size; left += tile_columns) {
      if (left % long_run == 0) poll_cancellation();
      const int64_t right = std::min(left + tile_columns, columns.size);
      for (int64_t row = top; row < std::min(top + tile, rows.size); ++row) {
        const std::byte* from_row = from + row * rows.from_stride * width;
        std::byte* to_row = to + row * rows.to_stride * width;
        for (int64_t column = left, step = columns.from_stride * width; column < right; ++column) {
          std::memcpy(to_row + column * width, from_row + column * step, Width);
        }
      }
    }
  }
}

auto plane_copier(size_t width) {
  switch (width) {
    case 1: return copy_plane<1>;
    case 2: return copy_plane<2>;
    case 4: return copy_plane<4>;
    default: return copy_plane<8>;
  }
}

}  // namespace

void copy_strided(const Tensor& input, int64_t offset, const Shape& strides, Tensor& result) {
  if (result.element_count() == 0) return;
  const Shape to_strides = dense_strides(result.shape());
  std::vector<CopyAxis> axes;
  int64_t lowest = offset;
  int64_t highest = offset;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t size = result.shape()[axis];
    if (size > 1) axes.push_back({size, strides[axis], to_strides[axis]});
    (strides[axis] < 0 ? lowest : highest) += (size - 1) * strides[axis];
  }
  ensure(lowest >= 0 && highest < input.element_count(), "a Reindex reads within its input");
  while (axes.size() < 2) axes.insert(axes.begin(), CopyAxis());

  // The plane's two axes are the result's innermost and the one with the smallest stride in the input.
  const CopyAxis columns = axes.back();
  axes.pop_back();
  const auto densest = std::ranges::min_element(axes, {}, [](const CopyAxis& a) { return std::abs(a.from_stride); });
  const CopyAxis rows = *densest;
  axes.erase(densest);

  Shape planes;
  for (const CopyAxis& axis : axes) planes.push_back(axis.size);
  const auto width = static_cast<int64_t>(size_of(input.type()));
  const auto copy = plane_copier(width);
  Shape position(planes.size());
  do {
    const std::byte* from = static_cast<const std::byte*>(input.raw_data()) + offset * width;
    auto* to = static_cast<std::byte*>(result.raw_data());
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      from += position[axis] * axes[axis].from_stride * width;
      to += position[axis] * axes[axis].to_stride * width;
    }
    copy(from, to, rows, columns);
  } while (ingot::advance(position, planes));
}

Tensor transposed_matrices(const Tensor& tensor) {
  Shape shape = tensor.shape();
  const int64_t rows = shape.end()[-2];
  const int64_t columns = shape.back();
  std::swap(shape.end()[-2], shape.back());
  Tensor result(tensor.type(), shape);
  const auto transpose = [&]<typename Word>(Word) {
    constexpr int64_t band = 16;  // This many rows at a time stay in the cache.
    for (int64_t start = 0; start < tensor.element_count(); start += rows * columns) {
      const Word* from = static_cast<const Word*>(tensor.raw_data()) + start;
      Word* to = static_cast<Word*>(result.raw_data()) + start;
      for (int64_t top = 0; top < rows; top += band) {
        const int64_t bottom = std::min(top + band, rows);
        for (int64_t column = 0; column < columns; ++column) {
          for (int64_t row = top; row < bottom; ++row) to[column * rows + row] = from[row * columns + column];
        }
      }
    }
  };
  switch (size_of(tensor.type())) {
    case 1: transpose(uint8_t{}); break;
    case 2: transpose(uint16_t{}); break;
    default: transpose(float{});
  }
  return result;
}

}  // namespace ingot::reference
