#include "passes/recognize/statistics.h"

namespace ingot::passes {
namespace {

Expr count_of(const Statistic& statistic) {
  Expr count = 1;
  for (const int axis : statistic.axes) count = count * statistic.of.shape()[axis];
  return count;
}

ElementRef before_casts(ElementRef element) {
  while (element.value.is(Function::cast)) element = element.argument(0);
  return element;
}

/// The mean of 16-bit floats may be taken in float32.
ElementRef before_narrowing(const ElementRef& element) {
  const bool narrows = element.value.is(Function::cast) && element.value.input(0).element() == DataType::float32;
  return narrows ? element.argument(0) : element;
}

}  // namespace

std::optional<Statistic> as_statistic(const ElementRef& element, Reduction reduction, const Dims& shape) {
  const auto* reduce = element.value.as<op::Reduce>();
  if (reduce == nullptr || reduce->reduction != reduction || element.value.input(0).shape() != shape) {
    return std::nullopt;
  }
  Position row = identity_position(shape);
  for (const int axis : reduce->axes) row[axis] = 0;
  if (element.position != row) return std::nullopt;
  return Statistic{element.value.input(0), reduce->axes};
}

std::optional<Statistic> as_mean(const ElementRef& element, const Dims& shape) {
  const ElementRef mean = before_narrowing(element);
  const std::optional<WithNumber> scaled = as_scaled(mean.value);
  if (!scaled && !mean.value.is(Function::div)) return std::nullopt;
  const ElementRef total = ElementRef{scaled ? scaled->value : mean.value.input(0), mean.position}.at_source();
  std::optional<Statistic> sum = as_statistic(total, Reduction::sum, shape);
  if (!sum) return std::nullopt;

  const Expr count = count_of(*sum);
  if (scaled) {
    const double ratio = scaled->number * static_cast<double>(count.offset());
    const double rounded = Scalar(1 / static_cast<double>(count.offset())).as(mean.value.element()).real();
    if (!count.is_constant() || (ratio != 1 && Scalar(scaled->number).as(mean.value.element()).real() != rounded)) {
      return std::nullopt;
    }
  } else {
    const auto* divisor = before_casts(mean.argument(1)).value.as<op::Iota>();
    if (divisor == nullptr || (divisor->value != count && divisor->value != max(count, 1))) return std::nullopt;
  }
  if (mean.value != element.value && sum->of.is(Function::cast)) sum->of = sum->of.input(0);
  return sum->of.element() == element.value.element() ? sum : std::nullopt;
}

}  // namespace ingot::passes
