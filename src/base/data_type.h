#pragma once

#include <ingot/tensor.h>

#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/half.h"

namespace ingot {

size_t size_of(DataType type);
bool is_float(DataType type);
/// float16 or bfloat16.
bool is_half(DataType type);
/// Any integer type but boolean.
bool is_integer(DataType type);
bool is_unsigned(DataType type);

/// Reads "float32", or a common short form such as "fp32" or "f32", in any letter case.
std::optional<DataType> parse_data_type(std::string_view text);
/// The type with this number in ONNX, if Ingot has it.
std::optional<DataType> data_type_from_onnx(int64_t number);

/// Calls `visitor` with a zero of the C++ type that stores `type`.
template <typename Visitor>
decltype(auto) visit_type(DataType type, Visitor&& visitor) {
  switch (type) {
    case DataType::float32: return visitor(float{});
    case DataType::float64: return visitor(double{});
    case DataType::float16: return visitor(Half{});
    case DataType::bfloat16: return visitor(BFloat16{});
    case DataType::int8: return visitor(int8_t{});
    case DataType::int16: return visitor(int16_t{});
    case DataType::int32: return visitor(int32_t{});
    case DataType::int64: return visitor(int64_t{});
    case DataType::uint8: return visitor(uint8_t{});
    case DataType::uint16: return visitor(uint16_t{});
    case DataType::uint32: return visitor(uint32_t{});
    case DataType::uint64: return visitor(uint64_t{});
    case DataType::boolean: return visitor(bool{});
  }
  fail(Code::invalid_argument, "{} is not a data type", static_cast<int>(type));
}

}  // namespace ingot
