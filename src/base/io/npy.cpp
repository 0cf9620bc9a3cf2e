#include "base/io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/data_type.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

constexpr std::pair<DataType, std::string_view> npy_types[] = {
    {DataType::float16, "f2"}, {DataType::float32, "f4"}, {DataType::float64, "f8"}, {DataType::int8, "i1"},
    {DataType::int16, "i2"},   {DataType::int32, "i4"},   {DataType::int64, "i8"},   {DataType::uint8, "u1"},
    {DataType::uint16, "u2"},  {DataType::uint32, "u4"},  {DataType::uint64, "u8"},  {DataType::boolean, "b1"},
};

[[noreturn]] void refuse_npy(std::string_view why) {
  fail(Code::invalid_argument, Remedy{"save a numeric array with numpy.save"}, "the .npy file {}", why);
}

void skip_any(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header, a Python dictionary, from that key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t found = header.find(key);
  if (found == std::string_view::npos) refuse_npy(fmt::format("has no {} in its header", key));
  header.remove_prefix(std::min(found + key.size() + 1, header.size()));
  skip_any(header, ": ");
  return header;
}

DataType npy_type(std::string_view code) {
  for (const auto& [type, name] : npy_types) {
    if (name == code) return type;
  }
  refuse_npy(fmt::format("holds {}, which is no plain number type", quote(code)));
}

Shape npy_shape(std::string_view text) {
  Shape shape;
  skip_any(text, "( ");
  while (!text.starts_with(')')) {
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (failure != std::errc()) refuse_npy("has a damaged shape");
    text.remove_prefix(end - text.data());
    skip_any(text, "L, ");
  }
  return shape;
}

void copy_from_fortran_order(std::string_view from, Tensor& to) {
  const size_t width = size_of(to.type());
  const Shape reversed(to.shape().rbegin(), to.shape().rend());
  const Shape strides = dense_strides(to.shape());
  Shape position(reversed.size());
  do {
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) offset += strides[axis] * position[strides.size() - 1 - axis];
    std::memcpy(static_cast<char*>(to.raw_data()) + offset * width, from.data(), width);
    from.remove_prefix(width);
  } while (advance(position, reversed));
}

}  // namespace

bool is_npy(std::string_view bytes) {
  return bytes.starts_with(npy_magic);
}

Tensor read_npy(std::string_view bytes) {
  const auto take = [&](size_t count) {
    if (count > bytes.size()) refuse_npy("is cut short");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  const int version = static_cast<unsigned char>(take(npy_magic.size() + 2)[npy_magic.size()]);
  if (version < 1 || version > 3) refuse_npy(fmt::format("has the unknown format version {}", version));
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view header = take(length);

  std::string_view code = value_of(header, "descr");
  if (code.starts_with('[')) refuse_npy("holds records");
  skip_any(code, "'\"");
  const bool is_big_endian = code.starts_with('>');
  skip_any(code, "<>|=");
  const DataType type = npy_type(code.substr(0, code.find_first_of("'\"")));
  const Shape shape = npy_shape(value_of(header, "shape"));
  const std::string_view elements = take(byte_count(type, shape));

  Tensor tensor = uninitialized_tensor(type, shape);
  if (elements.empty()) return tensor;
  auto* start = static_cast<char*>(tensor.raw_data());
  if (value_of(header, "fortran_order").starts_with("True")) {
    copy_from_fortran_order(elements, tensor);
  } else {
    std::ranges::copy(elements, start);
  }
  const size_t width = size_of(type);
  for (size_t at = 0; is_big_endian && at < elements.size(); at += width) std::reverse(start + at, start + at + width);
  if (type == DataType::boolean) std::transform(start, start + elements.size(), start, [](char c) { return c != 0; });
  return tensor;
}

std::string npy_header(DataType type, const Shape& shape) {
  const auto* entry = std::ranges::find(npy_types, type, &std::pair<DataType, std::string_view>::first);
  ensure(entry != std::end(npy_types), "NumPy has the type");
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}", size_of(type) == 1 ? '|' : '<',
                  entry->second, join(shape, " ", [](int64_t size) { return std::to_string(size) + ","; }));
  constexpr size_t prefix_bytes = npy_magic.size() + 4;
  text.resize(round_up(prefix_bytes + text.size() + 1, 64) - prefix_bytes - 1, ' ');
  text += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size() & 0xff), static_cast<char>(text.size() >> 8)};
  return std::string(npy_magic) + std::string(version_and_length, 4) + text;
}

}  // namespace ingot
