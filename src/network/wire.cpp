#include "network/wire.h"

#include <limits>

#include "base/error.h"
#include "base/text.h"

namespace ingot::onnx::wire {

using WireType = protozero::pbf_wire_type;

bool Fields::next() {
  if (unread_) reader_.skip();
  unread_ = reader_.next();
  return unread_;
}

void Fields::consume(WireType expected) {
  if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
  unread_ = false;
}

int64_t Fields::integer() {
  consume(WireType::varint);
  return reader_.get_int64();
}

float Fields::real() {
  consume(WireType::fixed32);
  return reader_.get_float();
}

std::string_view Fields::bytes() {
  consume(WireType::length_delimited);
  const auto view = reader_.get_view();
  return {view.data(), view.size()};
}

void Fields::append_integers(std::vector<int64_t>& values) {
  if (reader_.wire_type() != WireType::length_delimited) return values.push_back(integer());
  const std::string_view packed = bytes();
  const char* end = packed.data() + packed.size();
  for (const char* next = packed.data(); next != end;) {
    values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
  }
}

void Fields::append_fixed(std::string& bytes, size_t width) {
  if (reader_.wire_type() == WireType::length_delimited) {
    bytes += this->bytes();
    return;
  }
  consume(width == 4 ? WireType::fixed32 : WireType::fixed64);
  const uint64_t bits = width == 4 ? reader_.get_fixed32() : reader_.get_fixed64();
  bytes.append(reinterpret_cast<const char*>(&bits), width);
}

std::pair<std::string, std::string> read_entry(std::string_view message) {
  std::pair<std::string, std::string> pair;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == entry::key) {
      pair.first = fields.text();
    } else if (fields.number() == entry::value) {
      pair.second = fields.text();
    }
  }
  return pair;
}

void write_entry(protozero::pbf_writer& parent, uint32_t field, const std::string& key, const std::string& value) {
  protozero::pbf_writer message(parent, field);
  message.add_string(entry::key, key);
  message.add_string(entry::value, value);
}

void expect_writable(size_t bytes) {
  if (bytes <= std::numeric_limits<int32_t>::max()) return;
  fail(Code::unsupported, Remedy{"store large tensors as external data"}, "an ONNX file holds at most 2 GiB, not {}",
       bytes_text(bytes));
}

}  // namespace ingot::onnx::wire
