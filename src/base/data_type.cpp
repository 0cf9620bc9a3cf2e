#include "base/data_type.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace ingot {
namespace {

enum class Family { real, signed_integer, unsigned_integer, boolean };

struct TypeFacts {
  DataType type;
  int bits;
  Family family;
  std::array<std::string_view, 4> names;  // The first is the one that Ingot prints.
};

constexpr TypeFacts type_facts[] = {
    {DataType::float32, 32, Family::real, {"float32", "f32", "fp32", "float"}},
    {DataType::float64, 64, Family::real, {"float64", "f64", "fp64", "double"}},
    {DataType::float16, 16, Family::real, {"float16", "f16", "fp16", "half"}},
    {DataType::bfloat16, 16, Family::real, {"bfloat16", "bf16"}},
    {DataType::int8, 8, Family::signed_integer, {"int8", "i8"}},
    {DataType::int16, 16, Family::signed_integer, {"int16", "i16"}},
    {DataType::int32, 32, Family::signed_integer, {"int32", "i32"}},
    {DataType::int64, 64, Family::signed_integer, {"int64", "i64"}},
    {DataType::uint8, 8, Family::unsigned_integer, {"uint8", "u8"}},
    {DataType::uint16, 16, Family::unsigned_integer, {"uint16", "u16"}},
    {DataType::uint32, 32, Family::unsigned_integer, {"uint32", "u32"}},
    {DataType::uint64, 64, Family::unsigned_integer, {"uint64", "u64"}},
    {DataType::boolean, 8, Family::boolean, {"bool", "boolean"}},
    {DataType::float8e4m3fn, 8, Family::real, {"float8e4m3fn", "f8", "fp8"}},
    {DataType::float8e4m3fnuz, 8, Family::real, {"float8e4m3fnuz"}},
    {DataType::float8e5m2, 8, Family::real, {"float8e5m2"}},
    {DataType::float8e5m2fnuz, 8, Family::real, {"float8e5m2fnuz"}},
    {DataType::float8e8m0, 8, Family::real, {"float8e8m0"}},
    {DataType::float4e2m1, 4, Family::real, {"float4e2m1", "f4", "fp4"}},
    {DataType::int4, 4, Family::signed_integer, {"int4", "i4"}},
    {DataType::uint4, 4, Family::unsigned_integer, {"uint4", "u4"}},
    {DataType::int2, 2, Family::signed_integer, {"int2", "i2"}},
    {DataType::uint2, 2, Family::unsigned_integer, {"uint2", "u2"}},
};

constexpr auto facts_by_number = [] {
  std::array<const TypeFacts*, static_cast<size_t>(DataType::int2) + 1> table = {};
  for (const TypeFacts& facts : type_facts) table[static_cast<size_t>(facts.type)] = &facts;
  return table;
}();

const TypeFacts* find_facts(int64_t number) {
  return number >= 0 && number < std::ssize(facts_by_number) ? facts_by_number[number] : nullptr;
}

const TypeFacts& facts_of(DataType type) {
  const TypeFacts* facts = find_facts(static_cast<int64_t>(type));
  if (facts == nullptr) fail(Code::invalid_argument, "{} is not a data type", static_cast<int>(type));
  return *facts;
}

}  // namespace

size_t size_of(DataType type) {
  return (bits_of(type) + 7) / 8;
}

int bits_of(DataType type) {
  return facts_of(type).bits;
}

bool is_packed(DataType type) {
  return bits_of(type) < 8;
}

bool is_coded(DataType type) {
  return type > DataType::float8e4m3fn && type <= DataType::int2;
}

bool is_float(DataType type) {
  return facts_of(type).family == Family::real;
}

bool is_half(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16;
}

bool is_short_float(DataType type) {
  return is_half(type) || type == DataType::float8e4m3fn;
}

bool is_integer(DataType type) {
  return !is_float(type) && type != DataType::boolean;
}

bool is_unsigned(DataType type) {
  return facts_of(type).family == Family::unsigned_integer;
}

std::string to_string(DataType type) {
  if (const TypeFacts* facts = find_facts(static_cast<int64_t>(type))) return std::string(facts->names[0]);
  return fmt::format("type {}", static_cast<int>(type));
}

bool is_8bit(DataType type) {
  return type == DataType::int8 || type == DataType::uint8 || type == DataType::float8e4m3fn;
}

std::optional<DataType> parse_data_type(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const std::string name = to_lower(text);
  for (const TypeFacts& entry : type_facts) {
    if (std::find(entry.names.begin(), entry.names.end(), name) != entry.names.end()) return entry.type;
  }
  return std::nullopt;
}

std::optional<DataType> data_type_from_onnx(int64_t number) {
  const TypeFacts* facts = find_facts(number);
  return facts != nullptr ? std::optional(facts->type) : std::nullopt;
}

}  // namespace ingot
