#include <algorithm>

#include "passes/edit.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

struct Margins {
  Expr before = 0;
  Expr after = 0;
};

/// Takes from `guards` those that only cut a margin off one end of `axis`.
Margins take_margins(std::vector<Expr>& guards, int axis, const Expr& extent) {
  const Expr index = Expr::index(axis, extent);
  Margins margins;
  std::vector<Expr> others;
  for (const Expr& guard : guards) {
    const Expr before = index - guard;
    const Expr after = extent - 1 - index - guard;
    if (!before.varies() && margins.before == 0 && proves_non_negative(before)) {
      margins.before = before;
    } else if (!after.varies() && margins.after == 0 && proves_non_negative(after)) {
      margins.after = after;
    } else {
      others.push_back(guard);
    }
  }
  if (!index.varies() || !proves_at_most(margins.before + margins.after, extent)) return {};
  guards = std::move(others);
  return margins;
}

Value fold_pad(Builder& builder, Contraction layer) {
  auto& conv = std::get<op::Conv>(layer.how);
  op::Reindex pad = *layer.x.as<op::Reindex>();
  Dims shape = layer.x.shape();
  std::vector<Expr> shifts(shape.size());
  for (size_t k = 0; k < conv.strides.size(); ++k) {
    const int axis = static_cast<int>(k) + 1;
    const Margins margins = take_margins(pad.guards, axis, shape[axis]);
    shape[axis] = shape[axis] - margins.before - margins.after;
    shifts[axis] = margins.before;
    conv.pads_begin[k] = conv.pads_begin[k] + margins.before;
    conv.pads_end[k] = conv.pads_end[k] + margins.after;
  }
  if (shape == layer.x.shape()) return {};

  Position padded = identity_position(shape);
  std::ranges::transform(padded, shifts, padded.begin(), std::plus<>());
  layer.x = builder.reindex(layer.x.input(0), shape,
                            {at_position(pad.source, padded), at_position(pad.guards, padded), pad.fill});
  return layer.build(builder);
}

}  // namespace

Graph fold_pads(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const auto* conv = old.as<op::Conv>();
    if (conv == nullptr || conv->transposed) return {};
    const Contraction layer = *Contraction::of(rewriter, old);
    const auto* pad = layer.x.as<op::Reindex>();
    if (pad == nullptr || pad->guards.empty() || pad->fill.real() != 0) return {};
    return fold_pad(rewriter.builder(), layer);
  });
}

}  // namespace ingot::passes
