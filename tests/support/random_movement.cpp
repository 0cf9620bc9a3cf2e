// The random operations that move elements.

#include <algorithm>

#include "base/data_type.h"
#include "support/graph_maker.h"

namespace ingot::test {

GraphMaker::Item GraphMaker::transpose(const Item& x) {
  return x.moved(builder_.transpose(x.value, shuffled_axes(x.value.rank())));
}

GraphMaker::Item GraphMaker::reshape(const Item& x) {
  Dims shape = x.shape();
  for (int64_t changes = between(1, 3); changes > 0; --changes) {
    const int64_t axis = between(0, std::ssize(shape));
    if (axis + 1 < shape.size() && one_in(2)) {
      shape[axis] = shape[axis] * shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
    } else if (axis == shape.size()) {
      shape.insert(shape.begin() + between(0, axis), 1);
    } else {
      const Expr factor = !input_sizes_.empty() && one_in(3) ? input_sizes_[0] : between(2, 4);
      const auto rest = shape[axis] == 0 ? std::nullopt : exact_quotient(shape[axis], factor);
      if (!rest) continue;
      shape[axis] = *rest;
      shape.insert(shape.begin() + axis + between(0, 1), factor);
    }
  }
  if (one_in(4)) std::erase(shape, Expr(1));
  return x.moved(builder_.reshape(x.value, shape));
}

GraphMaker::Item GraphMaker::slice(const Item& x) {
  const int axis = any_axis(x);
  const Expr extent = x.shape()[axis];
  const int64_t step = one_of({1, 1, 2, 3});
  const Expr skipped = min(between(0, 2), floor_div(extent, 2));
  Expr count = ceil_div(extent - skipped, step);
  if (one_in(3)) count = min(count, between(1, 3));
  if (one_in(4)) return x.moved(builder_.slice(x.value, axis, extent - 1 - skipped, count, -step));
  return x.moved(builder_.slice(x.value, axis, skipped, count, step));
}

GraphMaker::Item GraphMaker::pad(const Item& x) {
  const int axis = any_axis(x);
  const Expr extent = x.shape()[axis];
  const int64_t before = between(0, 2);
  Dims shape = x.shape();
  shape[axis] = extent + before + between(0, 2);
  op::Reindex how = {identity_position(shape)};
  const Expr coordinate = how.source[axis] - before;
  if (extent.range().min > 0 && one_in(4)) {
    how.source[axis] = min(max(coordinate, 0), extent - 1);
  } else {
    how.source[axis] = coordinate;
    how.guards = {coordinate, extent - 1 - coordinate};
    how.fill = between(0, 1);
  }
  return {builder_.reindex(x.value, shape, how), std::max(x.bound, 1.0), x.is_exact};
}

GraphMaker::Item GraphMaker::repeat(const Item& x) {
  Dims shape = x.shape();
  if (shape.empty() || one_in(3)) {
    std::ranges::replace(shape, Expr(1), Expr(between(1, 3)));
    shape.insert(shape.begin(), between(1, 3));
    return x.moved(builder_.broadcast(x.value, shape));
  }
  const int axis = any_axis(x);
  const int64_t times = between(2, 3);
  shape[axis] = shape[axis] * times;
  Position source = identity_position(shape);
  source[axis] = one_in(2) ? floor_div(source[axis], times) : mod(source[axis], x.shape()[axis]);
  return x.moved(builder_.reindex(x.value, shape, {source}));
}

GraphMaker::Item GraphMaker::roll(const Item& x) {
  const int axis = any_axis(x);
  const Expr extent = x.shape()[axis];
  const Expr shift = min(between(1, 2), extent);
  if (one_in(2)) {
    const Value tail = builder_.slice(x.value, axis, shift, extent - shift);
    return x.moved(builder_.concat({tail, builder_.slice(x.value, axis, 0, shift)}, axis));
  }
  Position source = identity_position(x.shape());
  source[axis] = mod(source[axis] + shift, extent);
  return x.moved(builder_.reindex(x.value, x.shape(), {source}));
}

GraphMaker::Item GraphMaker::concat(const Item& x) {
  const int axis = one_in(2) ? any_axis(x) : x.value.rank() - 1;
  Values parts = {x.value};
  Item result = x;
  for (int64_t more = one_in(12) ? between(7, 10) : between(1, 2); more > 0; --more) {
    Type type = x.value.type();
    if (one_in(2)) type.shape[axis] = between(1, 3);
    const Item part = one_in(3) ? unary(partner(type)) : partner(type);
    parts.insert(parts.begin() + between(0, std::ssize(parts)), part.value);
    result = {{}, std::max(result.bound, part.bound), result.is_exact && part.is_exact};
  }
  if (one_in(4)) items_.push_back(result.moved(builder_.concat({parts[0], parts[1]}, axis)));
  return result.moved(builder_.concat(parts, axis));
}

GraphMaker::Item GraphMaker::gather(const Item& x) {
  Dims shape = x.shape();
  Axes axes = shuffled_axes(x.value.rank());
  axes.resize(std::min<int64_t>(between(1, 2), x.value.rank()));
  std::erase_if(axes, [&](int axis) { return shape[axis].range().min <= 0; });
  if (axes.empty()) return x;
  for (const int axis : axes) shape[axis] = between(1, 4);

  Position source = identity_position(shape);
  Values where;
  for (const int axis : axes) {
    source[axis] = Expr::datum(static_cast<int>(where.size()), x.shape()[axis]);
    where.push_back(subscripts(shape, x.shape()[axis]));
  }
  return x.moved(builder_.gather(x.value, where, source));
}

GraphMaker::Item GraphMaker::pool(const Item& x) {
  const int axis = any_axis(x);
  const int64_t stride = between(1, 2);
  Dims shape = x.shape();
  shape[axis] = ceil_div(shape[axis], stride);
  shape.emplace_back(between(2, 3));

  // Every window holds its centre, so the fill never wins.
  const bool takes_sum = is_float(x.value.element()) && one_in(2);
  op::Reindex windows = {identity_position(shape), {}, takes_sum ? 0 : lowest_of(x.value.element())};
  const Expr coordinate = windows.source[axis] * stride + windows.source.back() - 1;
  windows.source[axis] = coordinate;
  windows.source.pop_back();
  windows.guards = {coordinate, x.shape()[axis] - 1 - coordinate};
  const Value pooled = builder_.reduce(builder_.reindex(x.value, shape, windows),
                                       takes_sum ? Reduction::sum : Reduction::max, {x.value.rank()});
  shape.pop_back();
  const Value result = builder_.reshape(pooled, shape);
  return takes_sum ? Item{result, 3 * x.bound} : x.moved(result);
}

}  // namespace ingot::test
