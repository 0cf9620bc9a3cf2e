#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/recognize/pattern_origin.h"
#include "passes/recognize/statistics.h"

namespace ingot::passes {
namespace {

bool is_square_of(Value value, Value x) {
  return value.is(Function::mul) && value.input(0) == x && value.input(1) == x;
}

/// The mean that was subtracted to give `value`.
std::optional<Statistic> subtracted_mean(Value value) {
  if (!value.is(Function::sub)) return std::nullopt;
  const std::optional<Statistic> mean = as_mean(ElementRef::of(value).argument(1), value.shape());
  return mean && mean->of == value.input(0) ? mean : std::nullopt;
}

/// Whether `variance` is mean(x * x) - mean(x) * mean(x), perhaps kept from going negative.
bool is_difference_of_moments(ElementRef variance, const Statistic& mean) {
  if (variance.value.is(Function::relu)) variance = variance.argument(0);
  if (!variance.value.is(Function::sub)) return false;
  const ElementRef squared_mean = variance.argument(1);
  if (!squared_mean.value.is(Function::mul) || !is_square_of(squared_mean.value, squared_mean.value.input(0))) {
    return false;
  }
  const std::optional<Statistic> second = as_mean(variance.argument(0), mean.of.shape());
  const std::optional<Statistic> first = as_mean(squared_mean.argument(0), mean.of.shape());
  return first && second && first->of == mean.of && is_square_of(second->of, mean.of) && first->axes == mean.axes &&
         second->axes == mean.axes;
}

/// `result`, which is `x / sqrt(radicand)`, as a Normalize.
Value as_normalize(Rewriter& rewriter, Value result, Value x, const ElementRef& radicand) {
  ElementRef variance = radicand;
  float epsilon = 0;
  if (const std::optional<WithNumber> guarded = with_number(radicand.value, Function::add)) {
    variance = ElementRef{guarded->value, radicand.position}.at_source();
    epsilon = static_cast<float>(guarded->number);
  }
  const std::optional<Statistic> mean = subtracted_mean(x);
  op::Normalize how = {.axes = {}, .epsilon = epsilon};
  if (const auto squares = as_mean(variance, x.shape()); squares && is_square_of(squares->of, x)) {
    how.axes = squares->axes;
    how.centered = mean && mean->axes == squares->axes;
  } else if (mean && is_difference_of_moments(variance, *mean)) {
    how.axes = mean->axes;
  } else {
    return {};
  }
  const Value argument = how.centered ? mean->of : x;
  attribute_to_pattern(rewriter.builder(), argument, result);
  return rewriter.builder().normalize(rewriter[argument], how);
}

}  // namespace

Graph recognize_normalize(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const bool divides = old.is(Function::div);
    if ((!divides && !old.is(Function::mul)) || !is_kernel_float(old.element())) return {};
    for (int side = divides ? 1 : 0; side < 2; ++side) {
      const ElementRef factor = ElementRef::of(old).argument(side);
      if (!factor.value.is(divides ? Function::sqrt : Function::rsqrt)) continue;
      if (const Value normalized = as_normalize(rewriter, old, old.input(1 - side), factor.argument(0)))
        return normalized;
    }
    return {};
  });
}

}  // namespace ingot::passes
