#include "support/tensors.h"

#include <cmath>

#include "base/data_type.h"
#include "base/scalar.h"
#include "base/shape.h"

namespace ingot::test {

testing::AssertionResult close_to(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return testing::AssertionFailure() << "got " << to_string(got.type()) << " " << shape_text(got.shape()) << ", not "
                                       << to_string(want.type()) << " " << shape_text(want.shape());
  }
  double largest = 0;
  for (int64_t i = 0; i < want.element_count(); ++i) {
    const double magnitude = std::abs(element_at(want, i).real());
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  for (int64_t i = 0; i < want.element_count(); ++i) {
    const Scalar a = element_at(got, i);
    const Scalar b = element_at(want, i);
    const bool both_nan = std::isnan(a.real()) && std::isnan(b.real());
    if (a == b || both_nan || (a.is_real() && std::abs(a.real() - b.real()) <= tolerance * largest)) continue;
    return testing::AssertionFailure() << "element " << i << " of " << shape_text(want.shape()) << " is "
                                       << to_string(a) << ", not " << to_string(b);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult fails_with(Error::Code code, const std::string& words, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "it failed with code " << static_cast<int>(error.code()) << ": "
                                       << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

}  // namespace ingot::test
