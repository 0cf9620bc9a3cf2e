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

/// Step `k` of Gauss-Jordan elimination with row pivoting, on (matrices [B, n, m], determinants [B, 1, 1]).
Trip eliminate_column(const Array& k, const Arrays& state) {
  const auto kth = [&](const Array& x, int axis) { return unsqueeze(take(x, k, axis), axis); };
  const Array row = indices_along(state[0], 1);
  const Array best = arg_extreme(where(row >= k, apply(Function::abs, kth(state[0], 2)), -1), Reduction::max, 1);
  const Array swap = where(equal(row, k), best, where(equal(row, best), k, row));
  const Array matrices = take_along(state[0], broadcast_to(swap, state[0].shape()), 1);
  const Array pivot = kth(kth(matrices, 1), 2);
  const Array factors = where(~equal(row, k) & ~equal(pivot, 0), kth(matrices, 2) / pivot, 0);
  return {{matrices - factors * kth(matrices, 1), state[1] * where(equal(best, k), pivot, -pivot)}};
}

/// Makes each square matrix of `x` diagonal, with the identity beside it if `augments`. Gives the state above.
Arrays eliminate(const Array& x, bool augments) {
  Emitter& emitter = x.emitter();
  const Expr n = emitter.require_equal(x.dim(-2), x.dim(-1), "the matrices are not square");
  Array matrices = reshape(x, {product(dims_between(x.shape(), 0, x.rank() - 2)), n, n});
  if (augments) {
    const Array identity = cast(equal(indices_along(matrices, 1), indices_along(matrices, 2)), x.type());
    matrices = concat({matrices, broadcast_to(identity, matrices.shape())}, 2);
  }
  return repeat(emitter, n, {matrices, emitter.full(x.type(), {matrices.dim(0), 1, 1}, 1)}, eliminate_column).carried;
}

Outputs import_det(NodeContext& node) {
  const Array x = node.input(0), determinants = eliminate(x, false)[1];
  return reshape(determinants, dims_between(x.shape(), 0, x.rank() - 2));
}

Outputs import_inverse(NodeContext& node) {
  const Array x = node.input(0), both = eliminate(x, true)[0];
  const Dims column = with_dim(both.shape(), 2, 1);
  const Position at = identity_position(column);
  return reshape(slice(both, 2, both.dim(1), both.dim(1)) / reindex(both, column, {{at[0], at[1], at[1]}}), x.shape());
}

}  // namespace

Family linear_algebra_operators() {
  static constexpr Operator table[] = {
      {"Det", 11, in_float32<import_det>},
      {"Einsum", 12, import_einsum, "The cheapest pair of operands is contracted first."},
      {"Gemm", 1, import_gemm},
      {"MatMul", 1, import_matmul},
      {"com.microsoft.Inverse", 1, in_float32<import_inverse>, "", 1},
  };
  return {"Linear algebra", table};
}

}  // namespace ingot::frontend
