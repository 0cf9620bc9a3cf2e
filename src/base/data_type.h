#pragma once

#include <ingot/tensor.h>

#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/half.h"

namespace ingot {

/// In bytes; 1 for a packed type, whose tensors are measured by `byte_count`.
size_t size_of(DataType type);
int bits_of(DataType type);
/// Of fewer than 8 bits.
bool is_packed(DataType type);
/// The packed types, and the 8-bit floats other than float8e4m3fn. Tensors hold them, but nothing computes on them: the
/// importer decodes their bytes.
bool is_coded(DataType type);
bool is_float(DataType type);
/// float16 or bfloat16.
bool is_half(DataType type);
/// float16, bfloat16 or float8e4m3fn: storage types whose arithmetic is done in float32.
bool is_short_float(DataType type);
/// Any integer type but boolean.
bool is_integer(DataType type);
bool is_unsigned(DataType type);
/// int8, uint8 or float8e4m3fn: what quantised layers compute on.
bool is_8bit(DataType type);

/// Reads "float32", or a common short form such as "fp32" or "f32", in any letter case.
std::optional<DataType> parse_data_type(std::string_view text);
/// The type with this number in ONNX, if Ingot has it.
std::optional<DataType> data_type_from_onnx(int64_t number);

/// Calls `visitor` with a zero of the C++ type that stores `type`, which is not a coded one.
template <typename Visitor>
decltype(auto) visit_type(DataType type, Visitor&& visitor) {
  switch (type) {
    case DataType::float32: return visitor(float{});
    case DataType::float64: return visitor(double{});
    case DataType::float16: return visitor(Half{});
    case DataType::bfloat16: return visitor(BFloat16{});
    case DataType::float8e4m3fn: return visitor(Float8{});
    case DataType::int8: return visitor(int8_t{});
    case DataType::int16: return visitor(int16_t{});
    case DataType::int32: return visitor(int32_t{});
    case DataType::int64: return visitor(int64_t{});
    case DataType::uint8: return visitor(uint8_t{});
    case DataType::uint16: return visitor(uint16_t{});
    case DataType::uint32: return visitor(uint32_t{});
    case DataType::uint64: return visitor(uint64_t{});
    case DataType::boolean: return visitor(bool{});
    default: fail(Code::invalid_argument, "there is no arithmetic on {}", to_string(type));
  }
}

}  // namespace ingot
