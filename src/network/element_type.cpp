#include "network/element_type.h"

#include <array>

#include "base/data_type.h"

namespace ingot::onnx {

DataType element_type(int64_t number) {
  if (const auto type = data_type_from_onnx(number)) return *type;
  constexpr std::array<std::pair<int, const char*>, 3> others = {
      {{8, "string"}, {14, "complex64"}, {15, "complex128"}}};
  for (const auto& [known, name] : others) {
    if (known != number) continue;
    fail(Code::unsupported, Remedy{"export the model with real floats, integers or booleans"},
         "the element type {} is not supported", name);
  }
  fail(Code::invalid_model, Remedy{"export the model again"}, "{} is not an element type that Ingot knows", number);
}

}  // namespace ingot::onnx
