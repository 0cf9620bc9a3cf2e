#include <algorithm>

#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

/// Rounded toward zero. The sum may not fit the type, though the mean does.
Array integer_mean(const Array& x, const Axes& axes, const Expr& count) {
  if (size_of(x.type()) < 8) return cast(sum(cast(x, DataType::int64), axes) / count, x.type());
  // There is no wider type to sum in, so quotients and remainders are summed separately.
  const Array quotients = x / count;
  const Array remainders = sum(x - quotients * count, axes);
  const Array whole = sum(quotients, axes) + remainders / count;
  const Array rest = remainders - remainders / count * count;
  return where((whole > 0) & (rest < 0), whole - 1, where((whole < 0) & (rest > 0), whole + 1, whole));
}

}  // namespace

Array reduce(const Array& x, Reduction reduction, Axes axes) {
  std::erase_if(axes, [&](int axis) { return x.dim(axis) == 1; });
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  return x.emitter().wrap(x.emitter().builder().reduce(x.value(), reduction, std::move(axes)));
}

Array sum(const Array& x, const Axes& axes) {
  return reduce(x, Reduction::sum, axes);
}

Array mean(const Array& x, const Axes& axes) {
  Expr count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  return is_float(x.type()) ? cast(sum(promoted(x), axes) / max(count, 1), x.type()) : integer_mean(x, axes, count);
}

Array arg_extreme(const Array& x, Reduction reduction, int64_t axis, bool last) {
  const int along = normalize_axis(axis, x.rank());
  Array wins = equal(x, reduce(x, reduction, {along}));
  if (is_float(x.type())) wins = wins | is_nan(x);
  if (last) return reduce(where(wins, indices_along(x, along), 0), Reduction::max, {along});
  return reduce(where(wins, indices_along(x, along), x.dim(along)), Reduction::min, {along});
}

Array cumulative(const Array& x, op::Scan how) {
  return x.emitter().wrap(x.emitter().builder().scan(x.value(), how));
}

TopKResult top_k(const Array& x, int64_t axis, const Expr& k, bool largest) {
  Emitter& emitter = x.emitter();
  const Values results = emitter.builder().top_k(x.value(), {k, normalize_axis(axis, x.rank()), largest});
  return {emitter.wrap(results[0]), emitter.wrap(results[1])};
}

Array matmul(const Array& a, const Array& b) {
  if (a.rank() == 0 || b.rank() == 0) fail_validation("a scalar is no matrix");
  if (b.rank() == 1) return pick(matmul(a, unsqueeze(b, 1)), -1, 0);
  if (a.rank() == 1) return pick(matmul(unsqueeze(a, 0), b), -2, 0);
  Emitter& emitter = a.emitter();
  const Expr inner = emitter.require_equal(a.dim(-1), b.dim(-2), "inner sizes differ");
  const Dims a_batch = dims_between(a.shape(), 0, a.rank() - 2), b_batch = dims_between(b.shape(), 0, b.rank() - 2);
  const Dims batch = common_shape(emitter, a_batch, b_batch);
  const Array left = broadcast_to(conformed(a, with_dim(a.shape(), -1, inner), "inner sizes differ"),
                                  joined(batch, {a.dim(-2), inner}));
  Array right = conformed(b, with_dim(b.shape(), -2, inner), "inner sizes differ");
  const Dims matrix = {inner, b.dim(-1)};
  right = product(b_batch) == 1 ? reshape(right, matrix) : broadcast_to(right, joined(batch, matrix));
  return emitter.wrap(emitter.builder().matmul({left.value(), right.value()}));
}

Array softmax(const Array& x, int64_t axis) {
  return x.emitter().wrap(x.emitter().builder().softmax(x.value(), normalize_axis(axis, x.rank())));
}

Array log_softmax(const Array& x, int64_t axis) {
  const Axes axes = {normalize_axis(axis, x.rank())};
  const Array shifted = promoted(x) - reduce(promoted(x), Reduction::max, axes);
  return cast(shifted - apply(Function::log, sum(apply(Function::exp, shifted), axes)), x.type());
}

Array normalize(const Array& x, op::Normalize how) {
  return x.emitter().wrap(x.emitter().builder().normalize(x.value(), std::move(how)));
}

}  // namespace ingot::frontend
