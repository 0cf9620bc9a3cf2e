#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/io/bytes.h"

namespace ingot {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// A private copy of the file, or of what a pipe delivers.
Bytes read_file(const std::string& path);
Bytes read_file(const std::string& path, size_t offset, size_t size);

/// A file that appears under its name whole or not at all. Until `commit`, an older file there is untouched.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string temporary_path_;  // Empty while the temporary file has no name.
  Descriptor temporary_;
  bool in_place_ = false;  // Devices and pipes cannot be replaced.
};

void write_file(const std::string& path, std::string_view bytes);

/// Ingot's folder in the user's cache, created on demand. Empty where there is none to write in.
std::string cache_folder();

/// The folder of the executable or shared library that this code is linked into.
std::string own_folder();

}  // namespace ingot
