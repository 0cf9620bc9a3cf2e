#include "plan/archive/wire.h"

#include <bit>

namespace ingot {

void expect_sound(bool holds, std::string_view otherwise) {
  if (!holds) fail(Code::invalid_engine, Remedy{"build the engine again"}, "the plan is damaged: {}", otherwise);
}

// Seven bits a byte, the lowest first; the top bit says that more follow.
void WireWriter::natural(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
}

// The sign goes into the lowest bit, so that small negative numbers are short too.
void WireWriter::integer(int64_t value) {
  const uint64_t doubled = static_cast<uint64_t>(value) << 1;
  natural(value < 0 ? ~doubled : doubled);
}

// Bytes are reversed, since round numbers end in zeros.
void WireWriter::real(double value) {
  natural(__builtin_bswap64(std::bit_cast<uint64_t>(value)));
}

void WireWriter::text(std::string_view value) {
  natural(value.size());
  bytes_ += value;
}

uint64_t WireReader::natural() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    expect_sound(!rest_.empty(), "it ends too soon");
    expect_sound(shift < 64, "a number is too long");
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
}

uint64_t WireReader::natural_below(uint64_t limit) {
  const uint64_t value = natural();
  expect_sound(value < limit, "a number is out of range");
  return value;
}

size_t WireReader::count() {
  const uint64_t value = natural();
  expect_sound(value <= rest_.size(), "it ends too soon");
  return value;
}

int64_t WireReader::integer() {
  const uint64_t folded = natural();
  return static_cast<int64_t>(folded % 2 == 1 ? ~(folded >> 1) : folded >> 1);
}

double WireReader::real() {
  return std::bit_cast<double>(__builtin_bswap64(natural()));
}

std::string_view WireReader::text() {
  const size_t size = count();
  const std::string_view value = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return value;
}

void WireReader::expect_end() const {
  expect_sound(rest_.empty(), "bytes follow its end");
}

}  // namespace ingot
