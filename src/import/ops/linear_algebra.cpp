#include "import/array/control.h"
#include "import/array/einsum.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_matmul(NodeContext& node) {
  return matmul(node.input(0), node.input(1));
}

Array scaled_by(const Array& x, double factor) {
  if (factor == 1) return x;
  return is_float(x.type()) ? x * factor : cast(cast(x, DataType::float64) * factor, x.type());
}

Outputs import_gemm(NodeContext& node) {
  const auto matrix = [&](size_t position, const std::string& transposed) {
    const Array x = node.input_of_rank(position, 2);
    return node.flag(transposed) ? transpose(x, {1, 0}) : x;
  };
  const Array a = matrix(0, "transA"), b = matrix(1, "transB");
  const Array y = scaled_by(matmul(a, b), node.real("alpha", 1));
  if (!node.has_input(2) || node.real("beta", 1) == 0) return y;
  return y + broadcast_to(scaled_by(node.input(2), node.real("beta", 1)), y.shape());
}

Outputs import_einsum(NodeContext& node) {
  if (!node.has_input(0)) fail_validation("it has no inputs");
  return einsum(node.text("equation"), node.inputs());
}

/// Step `k` of Gaussian elimination with row pivoting, on (matrices [B, n, n], determinants [B, 1, 1]).
Trip eliminate_column(const Array& k, const Arrays& state) {
  const auto kth = [&](const Array& x, int axis) { return unsqueeze(take(x, k, axis), axis); };
  const Array row = indices_along(state[0], 1);
  const Array best = arg_extreme(where(row >= k, apply(Function::abs, kth(state[0], 2)), -1), Reduction::max, 1);
  const Array swap = where(equal(row, k), best, where(equal(row, best), k, row));
  const Array matrices = take_along(state[0], broadcast_to(swap, state[0].shape()), 1);
  const Array pivot = kth(kth(matrices, 1), 2);
  const Array factors = where((row > k) & ~equal(pivot, 0), kth(matrices, 2) / pivot, 0);
  return {{matrices - factors * kth(matrices, 1), state[1] * where(equal(best, k), pivot, -pivot)}};
}

Outputs import_det(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array x = node.input(0);
  const Expr n = emitter.require_equal(x.dim(-2), x.dim(-1), "the matrices are not square");
  const Dims batch = dims_between(x.shape(), 0, x.rank() - 2);
  const Arrays start = {reshape(x, {product(batch), n, n}), emitter.full(x.type(), {product(batch), 1, 1}, 1)};
  return reshape(repeat(emitter, n, start, eliminate_column).carried[1], batch);
}

}  // namespace

Family linear_algebra_operators() {
  static constexpr Operator table[] = {
      {"Det", 11, in_float32<import_det>},
      {"Einsum", 12, import_einsum, "The cheapest pair of operands is contracted first."},
      {"Gemm", 1, import_gemm},
      {"MatMul", 1, import_matmul},
  };
  return {"Linear algebra", table};
}

}  // namespace ingot::frontend
