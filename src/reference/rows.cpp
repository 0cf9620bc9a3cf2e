// The kinds that work along axes.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/shape.h"
#include "reference/arithmetic.h"
#include "reference/kinds.h"

namespace ingot::reference {
namespace {

using Offsets = std::vector<int64_t>;

/// For each position along the other axes, in row-major order, visits the offsets of the elements along `axes`.
void for_each_row(const Shape& shape, const Axes& axes, const std::function<void(const Offsets&)>& visit) {
  Shape across = shape;
  Shape along(shape.size(), 1);
  for (const int axis : axes) std::swap(across[axis], along[axis]);
  if (element_count(across) == 0) return;
  const Shape strides = dense_strides(shape);
  const auto offset_of = [&](const Shape& position) {
    return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
  };
  Offsets first_row;
  for_each_position(along, [&](const Shape& position, int64_t) { first_row.push_back(offset_of(position)); });
  Offsets row(first_row.size());
  for_each_position(across, [&](const Shape& position, int64_t) {
    const int64_t start = offset_of(position);
    std::ranges::transform(first_row, row.begin(), [&](int64_t offset) { return start + offset; });
    visit(row);
  });
}

Tensor transform_rows(const Invocation& call, const Axes& axes,
                      const std::function<void(std::vector<double>&)>& transform) {
  Tensor result = call.new_result();
  std::vector<double> values;
  for_each_row(call.shape, axes, [&](const Offsets& row) {
    values.clear();
    for (const int64_t offset : row) values.push_back(element_at(call.inputs[0], offset).real());
    transform(values);
    for (size_t at = 0; at < row.size(); ++at) set_element(result, row[at], values[at]);
  });
  return result;
}

bool sorts_before(Scalar a, Scalar b, DataType type) {
  if (!is_float(type)) return apply_to_integers(Function::less, a.integer(), b.integer(), type) != 0;
  return !std::isnan(a.real()) && (std::isnan(b.real()) || a.real() < b.real());
}

/// In float32, as on the devices, so that an IoU right at the threshold gives the same decision.
float intersection_over_union(const float* a, const float* b) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (height <= 0 || width <= 0) return 0;
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return height * width / (area(a) + area(b) - height * width);
}

}  // namespace

Tensor compute(const op::Reduce& reduce, const Invocation& call) {
  const Tensor& x = call.inputs[0];
  Tensor result = call.new_result();
  int64_t next = 0;
  for_each_row(x.shape(), reduce.axes, [&](const Offsets& row) {
    Scalar total = identity_of(reduce.reduction, call.element);
    for (const int64_t offset : row) total = combine(reduce.reduction, total, element_at(x, offset), call.element);
    set_element(result, next++, total);
  });
  return result;
}

Tensor compute(const op::Softmax& softmax, const Invocation& call) {
  return transform_rows(call, {softmax.axis}, [](std::vector<double>& row) {
    double largest = -std::numeric_limits<double>::infinity();
    for (const double x : row) largest = std::max(largest, x);
    for (double& x : row) x = std::exp(x - largest);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& x : row) x /= total;
  });
}

Tensor compute(const op::Normalize& normalize, const Invocation& call) {
  return transform_rows(call, normalize.axes, [&](std::vector<double>& row) {
    const auto count = static_cast<double>(row.size());
    const double mean = normalize.centered ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
    for (double& x : row) x -= mean;
    const double variance = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count;
    for (double& x : row) x /= std::sqrt(variance + normalize.epsilon);
  });
}

Tensor compute(const op::Scan& scan, const Invocation& call) {
  Tensor result = call.new_result();
  for_each_row(call.shape, {scan.axis}, [&](const Offsets& row) {
    Scalar total = identity_of(scan.reduction, call.element);
    for (size_t step = 0; step < row.size(); ++step) {
      const int64_t offset = row[scan.reverse ? row.size() - 1 - step : step];
      const Scalar before = total;
      total = combine(scan.reduction, total, element_at(call.inputs[0], offset), call.element);
      set_element(result, offset, scan.exclusive ? before : total);
    }
  });
  return result;
}

std::vector<Tensor> compute(const op::TopK& top_k, const Invocation& call) {
  const Tensor& x = call.inputs[0];
  const int64_t k = call.shape[top_k.axis];
  ensure(k <= x.shape()[top_k.axis], "k is at most the length of the axis");
  Tensor values = call.new_result();
  Tensor positions = uninitialized_tensor(DataType::int64, call.shape);
  const int64_t stride = dense_strides(call.shape)[top_k.axis];
  int64_t rows_done = 0;
  for_each_row(x.shape(), {top_k.axis}, [&](const Offsets& row) {
    std::vector<int64_t> order(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      if (top_k.largest) std::swap(a, b);
      return sorts_before(element_at(x, row[a]), element_at(x, row[b]), x.type());
    });
    const int64_t start = rows_done / stride * k * stride + rows_done % stride;
    for (int64_t rank = 0; rank < k; ++rank) {
      set_element(values, start + rank * stride, element_at(x, row[order[rank]]));
      set_element(positions, start + rank * stride, order[rank]);
    }
    ++rows_done;
  });
  return {values, positions};
}

Tensor compute(const op::NonMaxSuppression&, const Invocation& call) {
  const auto* boxes = call.inputs[0].data<float>();
  const float limit = *call.inputs[2].data<float>();
  const int64_t most = *call.inputs[3].data<int64_t>();
  Tensor result = call.new_result();
  for_each_row(call.shape, {1}, [&](const Offsets& group) {
    Offsets kept;
    for (const int64_t box : group) {
      const auto overlaps = [&](int64_t other) {
        return intersection_over_union(boxes + 4 * box, boxes + 4 * other) > limit;
      };
      const bool keep = std::ssize(kept) < most && element_at(call.inputs[1], box).integer() != 0 &&
                        std::ranges::none_of(kept, overlaps);
      if (keep) kept.push_back(box);
      set_element(result, box, keep);
    }
  });
  return result;
}

}  // namespace ingot::reference
