#include "network/element_type.h"

#include <array>

#include "base/data_type.h"

namespace ingot::onnx {

DataType element_type(int64_t number) {
  if (const auto type = data_type_from_onnx(number)) return *type;
  constexpr std::array<std::pair<int, const char*>, 13> others = {{{8, "string"},
                                                                   {14, "complex64"},
                                                                   {15, "complex128"},
                                                                   {17, "float8e4m3fn"},
                                                                   {18, "float8e4m3fnuz"},
                                                                   {19, "float8e5m2"},
                                                                   {20, "float8e5m2fnuz"},
                                                                   {21, "uint4"},
                                                                   {22, "int4"},
                                                                   {23, "float4e2m1"},
                                                                   {24, "float8e8m0"},
                                                                   {25, "uint2"},
                                                                   {26, "int2"}}};
  for (const auto& [known, name] : others) {
    if (known != number) continue;
    fail(Code::unsupported, Remedy{"export the model with floats of 16 to 64 bits, integers of 8 to 64, or booleans"},
         "the element type {} is not supported", name);
  }
  fail(Code::invalid_model, Remedy{"export the model again"}, "{} is not an element type that Ingot knows", number);
}

}  // namespace ingot::onnx
