#include "base/convert.h"

#include <cmath>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/scalar.h"

namespace ingot {
namespace {

/// A long double holds every element exactly.
long double exact_value(Scalar value, DataType type) {
  if (is_float(type)) return value.real();
  if (is_unsigned(type)) return static_cast<uint64_t>(value.integer());
  return value.integer();
}

}  // namespace

Tensor converted(const Tensor& from, DataType type) {
  Tensor to(type, from.shape());
  // The narrowest floats saturate instead of overflowing.
  const double largest = highest_of(type).real();
  for (int64_t position = 0, count = from.element_count(); position < count; ++position) {
    const Scalar given = element_at(from, position);
    const long double before = exact_value(given, from.type());
    set_element(to, position, is_float(type) ? Scalar(before) : given);
    const long double after = exact_value(element_at(to, position), type);
    const bool fits =
        std::isfinite(before) ? std::isfinite(after) && std::abs(before) <= largest : !std::isfinite(after);
    if (is_float(type) ? fits : after == before) continue;
    fail(Code::invalid_argument, Remedy{"fix the data, or change the input's type with --io-type"},
         "its element {} is {}, which does not fit the input's type, {}", position, before, to_string(type));
  }
  return to;
}

}  // namespace ingot
