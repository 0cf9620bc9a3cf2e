#include "passes/underflow.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "passes/measures.h"
#include "reference/arithmetic.h"

namespace ingot::passes {
namespace {

constexpr float smallest_normal = 0x1p-14F;
constexpr float tiny = 0x1p-18F;
/// Among weights of about 0.01, a third as many are tiny by chance.
constexpr int64_t elements_a_tiny_one = 1024;
constexpr double most_error = 0x1p-8;

}  // namespace

bool has_tiny_elements(const Tensor& tensor) {
  if (tensor.type() != DataType::float32) return false;
  int64_t count = 0;
  for (const float element : elements_of(tensor))
    count += static_cast<int>(std::abs(element) < tiny) - static_cast<int>(element == 0);
  return count > tensor.element_count() / elements_a_tiny_one;
}

Tensor with_underflow(const Tensor& floats) {
  Tensor rounded(DataType::float32, floats.shape());
  std::ranges::transform(elements_of(floats), rounded.data<float>(), [](float element) {
    return std::abs(element) < smallest_normal ? static_cast<float>(Half(element)) : element;
  });
  return rounded;
}

bool is_spoilt(const Tensor& got, const Tensor& want) {
  if (is_coded(want.type())) return false;
  std::vector<double> gots(got.element_count());
  std::vector<double> wants(want.element_count());
  reference::load_reals(got, 0, gots);
  reference::load_reals(want, 0, wants);
  double errors = 0;
  double squares = 0;
  int64_t changed = 0;
  for (size_t at = 0; at < wants.size(); ++at) {
    if (!std::isfinite(wants[at])) continue;
    errors += (gots[at] - wants[at]) * (gots[at] - wants[at]);
    squares += wants[at] * wants[at];
    changed += static_cast<int>(gots[at] != wants[at]);
  }
  if (!is_float(want.type())) return static_cast<double>(changed) > static_cast<double>(wants.size()) * most_error;
  return !(errors <= squares * most_error * most_error);
}

}  // namespace ingot::passes
