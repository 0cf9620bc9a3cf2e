#include "verify/difference.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "base/text.h"
#include "reference/arithmetic.h"

namespace ingot::verification {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();
/// A floor on the scale, so that a tensor which should be all zeros may hold cancellation error.
constexpr double smallest_scale = 1e-3;
/// One element's error may be this many times the tolerance for the whole tensor.
constexpr double element_allowance = 10;

using reference::is_mask;

std::string position_text(int64_t offset, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) position[axis] = offset % shape[axis];
  return "[" + join(position, ", ", [](int64_t coordinate) { return std::to_string(coordinate); }) + "]";
}

std::string wrong_element(const Tensor& got, const Tensor& wanted, int64_t offset) {
  const auto text = [&](const Tensor& tensor) {
    const Scalar value = element_at(tensor, offset);
    return is_float(tensor.type()) ? fmt::format("{:.6g}", value.real()) : std::to_string(value.integer());
  };
  return fmt::format("element {} is {} instead of {}", position_text(offset, got.shape()), text(got), text(wanted));
}

Difference compare_exactly(const Tensor& got, const Tensor& wanted) {
  int64_t first = -1;
  int64_t count = 0;
  for (int64_t at = 0, end = got.element_count(); at < end; ++at) {
    if (element_at(got, at).integer() == element_at(wanted, at).integer()) continue;
    if (count++ == 0) first = at;
  }
  if (count == 0) return {};
  return {Difference::Kind::values, infinite,
          fmt::format("{}; {} of {} differ", wrong_element(got, wanted, first), count, got.element_count())};
}

/// The gap between neighbouring values of an 8-bit type, near `value`.
double step_near(double value, DataType type) {
  return is_float(type) ? std::max(std::abs(value) / 8, 0x1p-9) : 1;
}

Difference compare_reals(const Tensor& got, const Tensor& wanted, bool allows_one_step) {
  const std::vector<double> actual = reals_in(got);
  const std::vector<double> expected = reals_in(wanted);
  // Values are divided by the amax, so that no square overflows.
  const auto counts = [](double value) { return std::isfinite(value) && !is_mask(value); };
  double amax = smallest_scale;
  for (const double value : expected) amax = counts(value) ? std::max(amax, std::abs(value)) : amax;
  double squares = 0;
  for (const double value : expected) squares += counts(value) ? (value / amax) * (value / amax) : 0;
  const auto count = static_cast<double>(expected.size());
  const double scale = std::max(amax * std::sqrt(squares / count), smallest_scale);

  double error_squares = 0;
  std::pair<double, int64_t> worst = {0, 0};
  for (int64_t at = 0; at < std::ssize(expected); ++at) {
    if (actual[at] == expected[at] || (std::isnan(actual[at]) && std::isnan(expected[at]))) continue;
    if (!std::isfinite(actual[at]) || !std::isfinite(expected[at])) {
      return {Difference::Kind::not_finite, infinite, wrong_element(got, wanted, at)};
    }
    double gap = std::abs(actual[at] - expected[at]);
    if (allows_one_step) gap = std::max(gap - step_near(expected[at], wanted.type()), 0.0);
    error_squares += std::pow(gap / (is_mask(expected[at]) ? std::max(scale, -expected[at]) : scale), 2);
    worst = std::max(worst, {gap / (std::abs(expected[at]) + scale), at});
  }
  if (worst.first == 0) return {};
  return {Difference::Kind::values, std::max(std::sqrt(error_squares / count), worst.first / element_allowance),
          wrong_element(got, wanted, worst.second)};
}

}  // namespace

Difference compare(const Tensor& got, const Tensor& wanted, const Tolerance& tolerance) {
  if (got.shape() != wanted.shape()) {
    return {Difference::Kind::shape, infinite,
            fmt::format("its shape is {} instead of {}", shape_text(got.shape()), shape_text(wanted.shape()))};
  }
  if (got.element_count() == 0) return {};
  if (is_coded(got.type())) {
    return Bytes::of(got) == Bytes::of(wanted) ? Difference()
                                               : Difference{Difference::Kind::values, infinite, "its bytes differ"};
  }
  const bool is_rounded = tolerance.allows_one_step && is_8bit(got.type());
  return is_float(got.type()) || is_rounded ? compare_reals(got, wanted, is_rounded) : compare_exactly(got, wanted);
}

Difference compare(std::span<const Tensor> got, std::span<const Tensor> wanted, const Tolerance& tolerance) {
  ensure(got.size() == wanted.size(), "each tensor has one to be compared with");
  Difference largest;
  for (size_t at = 0; at < got.size(); ++at) {
    Difference difference = compare(got[at], wanted[at], tolerance);
    if (difference.error > largest.error) largest = std::move(difference);
  }
  return largest;
}

std::vector<double> reals_in(const Tensor& tensor) {
  std::vector<double> reals(tensor.element_count());
  reference::load_reals(tensor, 0, reals);
  return reals;
}

}  // namespace ingot::verification
