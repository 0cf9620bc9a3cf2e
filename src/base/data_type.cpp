#include "base/data_type.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace ingot {
namespace {

struct TypeNames {
  DataType type;
  std::array<std::string_view, 4> names;  // The first is the one that Ingot prints.
};

constexpr TypeNames type_names[] = {
    {DataType::float32, {"float32", "f32", "fp32", "float"}},
    {DataType::float64, {"float64", "f64", "fp64", "double"}},
    {DataType::float16, {"float16", "f16", "fp16", "half"}},
    {DataType::bfloat16, {"bfloat16", "bf16"}},
    {DataType::int8, {"int8", "i8"}},
    {DataType::int16, {"int16", "i16"}},
    {DataType::int32, {"int32", "i32"}},
    {DataType::int64, {"int64", "i64"}},
    {DataType::uint8, {"uint8", "u8"}},
    {DataType::uint16, {"uint16", "u16"}},
    {DataType::uint32, {"uint32", "u32"}},
    {DataType::uint64, {"uint64", "u64"}},
    {DataType::boolean, {"bool", "boolean"}},
};

}  // namespace

size_t size_of(DataType type) {
  return visit_type(type, [](auto zero) { return sizeof(zero); });
}

bool is_float(DataType type) {
  return type == DataType::float32 || type == DataType::float64 || is_half(type);
}

bool is_half(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16;
}

bool is_integer(DataType type) {
  return !is_float(type) && type != DataType::boolean;
}

bool is_unsigned(DataType type) {
  return type == DataType::uint8 || type == DataType::uint16 || type == DataType::uint32 || type == DataType::uint64;
}

std::string to_string(DataType type) {
  for (const TypeNames& entry : type_names) {
    if (entry.type == type) return std::string(entry.names[0]);
  }
  return fmt::format("type {}", static_cast<int>(type));
}

std::optional<DataType> parse_data_type(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const std::string name = to_lower(text);
  for (const TypeNames& entry : type_names) {
    if (std::find(entry.names.begin(), entry.names.end(), name) != entry.names.end()) return entry.type;
  }
  return std::nullopt;
}

std::optional<DataType> data_type_from_onnx(int64_t number) {
  for (const TypeNames& entry : type_names) {
    if (static_cast<int64_t>(entry.type) == number) return entry.type;
  }
  return std::nullopt;
}

}  // namespace ingot
