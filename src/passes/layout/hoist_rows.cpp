#include <algorithm>

#include "passes/edit.h"
#include "passes/layout/memory_order.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Whether `value` is a Reindex that moves whole rows and keeps their number.
bool reorders_rows(Value value) {
  const op::Reindex* reindex = as_unguarded(value);
  if (reindex == nullptr || value.rank() < 2 || is_reshape(value)) return false;
  const Value input = value.input(0);
  if (value.shape().back() != input.shape().back() || product(value.shape()) != product(input.shape())) return false;
  const int last = value.rank() - 1;
  return reindex->source.back() == Expr::index(last, value.shape().back()) &&
         std::none_of(reindex->source.begin(), reindex->source.end() - 1,
                      [&](const Expr& coordinate) { return uses_index(coordinate, last); });
}

/// Whether the rows of `x` are evenly spaced along each axis, and in order.
bool has_plain_rows(Value x) {
  const ElementRef element = ElementRef::of(x).at_source();
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    const auto is_strided = [&](const Expr& coordinate) { return stride_along(coordinate, axis).has_value(); };
    if (!std::ranges::all_of(element.position, is_strided)) return false;
  }
  std::vector<double> strides = typical_strides(x);
  strides.back() = 0;
  return std::ranges::is_sorted(memory_order(strides));
}

}  // namespace

Graph hoist_rows(const Graph& graph) {
  const Uses& uses = graph.uses();
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (!old.as<op::Reindex>() || !old.input(0).as<op::MatMul>() || !uses.sole_reader(old.input(0))) return {};
    Contraction matmul = *Contraction::of(rewriter, old.input(0));
    if (matmul.weights.rank() != 2 || matmul.residual || !reorders_rows(old)) return {};

    Dims shape = old.shape();
    shape.back() = matmul.x.shape().back();
    Position source = old.as<op::Reindex>()->source;
    source.back() = Expr::index(old.rank() - 1, shape.back());
    Builder& builder = rewriter.builder();
    matmul.x = builder.reindex(matmul.x, shape, {source});
    if (!has_plain_rows(matmul.x)) return {};
    builder.set_origin(old.input(0).node().origin);
    return matmul.build(builder);
  });
}

}  // namespace ingot::passes
