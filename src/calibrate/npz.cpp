#include "calibrate/npz.h"

#include <zlib.h>

#include <cstring>

#include "base/error.h"
#include "base/io/npy.h"
#include "base/text.h"

// An .npz file is a zip archive of .npy files. The directory at its end says where each lies.

namespace ingot::calibration {
namespace {

constexpr std::string_view zip_end_mark = "PK\x05\x06";

[[noreturn]] void refuse_npz(std::string_view why) {
  fail(Code::invalid_argument, Remedy{"save the sample again with numpy.savez"}, "the .npz file {}", why);
}

std::string_view piece_of(std::string_view bytes, size_t start, size_t size) {
  if (start > bytes.size() || size > bytes.size() - start) refuse_npz("is cut short");
  return bytes.substr(start, size);
}

size_t number_at(std::string_view bytes, size_t start, size_t size) {
  size_t number = 0;
  std::memcpy(&number, piece_of(bytes, start, size).data(), size);
  return number;
}

std::string inflated(std::string_view packed, size_t size) {
  constexpr size_t best_ratio = 1032;  // Of the deflate format.
  if (size / best_ratio > packed.size()) refuse_npz("is damaged");
  std::string bytes(size, '\0');
  z_stream stream = {};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = packed.size();
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = size;
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const int status = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (status != Z_STREAM_END) refuse_npz("is damaged");
  return bytes;
}

/// The array that an entry of the directory describes.
Tensor read_entry(std::string_view bytes, std::string_view entry) {
  const size_t method = number_at(entry, 10, 2);
  const size_t stored_size = number_at(entry, 20, 4);
  const size_t size = number_at(entry, 24, 4);
  const size_t header = number_at(entry, 42, 4);
  if (size == UINT32_MAX || header == UINT32_MAX) refuse_npz("holds more than 2 GiB, which is too much for one sample");
  if (method != 0 && method != Z_DEFLATED) refuse_npz("is compressed by a method that NumPy does not use");

  const size_t start = header + 30 + number_at(bytes, header + 26, 2) + number_at(bytes, header + 28, 2);
  const std::string_view stored = piece_of(bytes, start, stored_size);
  const std::string unpacked = method == 0 ? std::string() : inflated(stored, size);
  const std::string_view content = method == 0 ? stored : unpacked;
  if (crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) != number_at(entry, 16, 4)) {
    refuse_npz("is damaged");
  }
  if (!is_npy(content)) refuse_npz("holds a file that is no array");
  return read_npy(content);
}

}  // namespace

bool is_npz(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with(zip_end_mark);
}

std::vector<std::pair<std::string, Tensor>> read_npz(std::string_view bytes) {
  const size_t end = bytes.rfind(zip_end_mark);
  if (end == std::string_view::npos) refuse_npz("is cut short");
  std::vector<std::pair<std::string, Tensor>> arrays;
  size_t at = number_at(bytes, end + 16, 4);
  for (size_t left = number_at(bytes, end + 10, 2); left > 0; --left) {
    constexpr size_t fixed_part = 46;
    const std::string_view entry = piece_of(bytes, at, fixed_part);
    if (!entry.starts_with("PK\x01\x02")) refuse_npz("is damaged");
    std::string_view name = piece_of(bytes, at + fixed_part, number_at(entry, 28, 2));
    at += fixed_part + name.size() + number_at(entry, 30, 2) + number_at(entry, 32, 2);
    if (name.ends_with(".npy")) name.remove_suffix(4);
    arrays.emplace_back(name, read_entry(bytes, entry));
  }
  return arrays;
}

}  // namespace ingot::calibration
