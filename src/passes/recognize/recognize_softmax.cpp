#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/recognize/pattern_origin.h"
#include "passes/recognize/statistics.h"

namespace ingot::passes {
namespace {

/// `result`, which is `numerator / denominator`, as a Softmax.
Value as_softmax(Rewriter& rewriter, Value result, Value numerator, const ElementRef& denominator) {
  const std::optional<Statistic> sum = as_statistic(denominator, Reduction::sum, numerator.shape());
  if (!sum || sum->of != numerator || sum->axes.size() != 1) return {};
  Value x = numerator.input(0);
  if (x.is(Function::sub)) {
    const std::optional<Statistic> largest = as_statistic(ElementRef::of(x).argument(1), Reduction::max, x.shape());
    if (largest && largest->of == x.input(0) && largest->axes == sum->axes) x = largest->of;
  }
  attribute_to_pattern(rewriter.builder(), x, result);
  return rewriter.builder().softmax(rewriter[x], sum->axes[0]);
}

}  // namespace

Graph recognize_softmax(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    if (old.is(Function::div) && old.input(0).is(Function::exp)) {
      return as_softmax(rewriter, old, old.input(0), ElementRef::of(old).argument(1));
    }
    if (!old.is(Function::mul)) return {};
    for (const int side : {0, 1}) {
      if (!old.input(side).is(Function::exp)) continue;
      const ElementRef reciprocal = ElementRef::of(old).argument(1 - side);
      if (reciprocal.value.is(Function::div) && uniform_number(reciprocal.value.input(0)) == 1) {
        return as_softmax(rewriter, old, old.input(side), reciprocal.argument(1));
      }
    }
    return {};
  });
}

}  // namespace ingot::passes
