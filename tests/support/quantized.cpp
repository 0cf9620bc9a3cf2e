#include "support/quantized.h"

#include <cmath>

#include "base/data_type.h"
#include "base/scalar.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

double amax_of(DataType type) {
  return size_of(type) == 1 ? 128 : 1;
}

}  // namespace

Tensor random_quantized(DataType type, const Shape& shape, uint64_t seed) {
  const Tensor uniform = random_tensor(DataType::float32, shape, seed);
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    const double value = (uniform.data<float>()[i] + (is_unsigned(type) ? 1 : 0)) * amax_of(type);
    set_element(tensor, i, is_float(type) ? value : std::floor(value));
  }
  return tensor;
}

std::vector<Tensor> quantized_epilogue_inputs(DataType operand, DataType residual, DataType result, int64_t columns,
                                              int64_t depth) {
  Tensor scales = random_tensor(DataType::float32, {columns}, 101);
  const double typical_sum = std::pow(amax_of(operand), 2) * std::sqrt(std::max<int64_t>(depth, 1)) / 3;
  for (float& scale : std::span(scales.data<float>(), columns))
    scale = static_cast<float>((1 + scale / 2) / typical_sum);
  const auto zero_of = [](DataType type) { return is_unsigned(type) ? 101.0F : is_integer(type) ? -7.0F : 0.0F; };
  const auto scale_of = [](DataType type) { return size_of(type) == 1 ? 0.0173F : 1.0F; };
  return {random_tensor(DataType::float32, {columns}, 100), scales,
          Tensor::from<float>({4}, {scale_of(residual), zero_of(residual), scale_of(result), zero_of(result)})};
}

testing::AssertionResult within_a_step(const Tensor& got, const Tensor& want, double tolerance) {
  if (size_of(want.type()) > 1 || got.type() != want.type() || got.shape() != want.shape()) {
    return close_to(got, want, tolerance);
  }
  int64_t off_by_one = 0;
  for (int64_t i = 0; i < want.element_count(); ++i) {
    const double a = element_at(got, i).real();
    const double b = element_at(want, i).real();
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double step = is_float(want.type()) ? std::abs(b) / 8 + tolerance * 128 : 1;
    if (!(std::abs(a - b) <= step))
      return testing::AssertionFailure() << "element " << i << " is " << a << ", not " << b;
    ++off_by_one;
  }
  if (off_by_one <= 2 + want.element_count() / 20) return testing::AssertionSuccess();
  return testing::AssertionFailure() << off_by_one << " of " << want.element_count() << " elements are a step off";
}

}  // namespace ingot::test
