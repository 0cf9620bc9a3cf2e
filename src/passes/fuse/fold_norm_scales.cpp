#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

// (n * scale + shift) W + bias = n (scale W) + (shift W + bias). This is done only where n is normalised: other values
// may need the shift to bring them into the range where 16 bits are precise.

namespace ingot::passes {
namespace {

/// A Map of a value and a constant that varies only along the last axis.
struct ChannelStep {
  Function function = Function::add;
  ElementRef constant;
};

class NormScaleFolder {
 public:
  explicit NormScaleFolder(const Graph& graph) : uses_(graph.uses()), constants_(constant_values(graph)) {}

  Value rewrite(Rewriter& rewriter, Value old) const {
    if (!old.as<op::MatMul>() || old.element() != DataType::float32 || !owns_weights(*Contraction::of(old))) return {};
    if (!uses_.sole_reader(old.input(0))) return {};
    std::vector<ChannelStep> steps;
    ElementRef x = ElementRef::of(old.input(0)).at_source();
    while (!x.value.as<op::Normalize>()) {
      const std::optional<ChannelStep> step = take_step(x, old.rank());
      if (!step) return {};
      steps.push_back(*step);
    }
    if (steps.empty()) return {};

    Builder& builder = rewriter.builder();
    Contraction matmul = *Contraction::of(rewriter, old);
    matmul.x = builder.reindex(rewriter[x.value], matmul.x.shape(), {x.position});
    for (const ChannelStep& step : steps) absorb(rewriter, matmul, step);
    return matmul.build(builder);
  }

 private:
  /// Shared weights, such as an embedding table that is also the last layer, would have to be held twice.
  bool owns_weights(const Contraction& matmul) const {
    return matmul.weights.rank() == 2 && constants_.contains(matmul.weights) && uses_.sole_reader(matmul.weights) &&
           uses_.sole_reader(before_movement(matmul.weights)) && (!matmul.bias || constants_.contains(matmul.bias));
  }

  /// Moves `x` back over one step.
  std::optional<ChannelStep> take_step(ElementRef& x, int rank) const {
    if ((!x.value.is(Function::add) && !x.value.is(Function::mul)) || !uses_.sole_reader(x.value)) return std::nullopt;
    for (const int side : {1, 0}) {
      const ElementRef constant = x.argument(side);
      bool is_by_channel = constants_.contains(constant.value);
      for (int axis = 0; axis + 1 < rank; ++axis) is_by_channel = is_by_channel && !constant.varies_along(axis);
      if (!is_by_channel) continue;
      ChannelStep step = {x.value.as<op::Map>()->function, constant};
      x = x.argument(1 - side);
      return step;
    }
    return std::nullopt;
  }

  static void absorb(Rewriter& rewriter, Contraction& matmul, const ChannelStep& step) {
    Builder& builder = rewriter.builder();
    const Dims shape = matmul.weights.shape();
    Position channel(matmul.x.rank());
    channel.back() = Expr::index(0, shape[0]);
    const Value column =
        builder.reindex(rewriter[step.constant.value], {shape[0], 1}, {at_position(step.constant.position, channel)});
    if (step.function == Function::mul) {
      matmul.weights = builder.map(Function::mul, {matmul.weights, builder.broadcast(column, shape)});
      return;
    }
    const Value row = builder.reshape(column, {1, shape[0]});
    const Value shift = builder.reshape(builder.matmul({row, matmul.weights}), {shape[1]});
    matmul.bias = matmul.bias ? builder.map(Function::add, {matmul.bias, shift}) : shift;
  }

  const Uses& uses_;
  ValueSet constants_;
};

}  // namespace

Graph fold_norm_scales(const Graph& graph) {
  const NormScaleFolder folder(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return folder.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
