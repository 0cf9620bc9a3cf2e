#pragma once

#include <ingot/tensor.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace ingot {

/// Uninitialised host memory, aligned for any vector load.
std::shared_ptr<void> allocate_host(size_t bytes);

/// A tensor whose elements the caller will overwrite.
Tensor uninitialized_tensor(DataType type, Shape shape);

/// Immutable bytes with shared ownership. A slice keeps the whole alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> data, size_t size) : data_(std::move(data)), size_(size) {}

  static Bytes copy_of(std::string_view text);
  static Bytes copy_of(const void* data, size_t size);
  /// Shares the tensor's elements.
  static Bytes of(const Tensor& tensor);

  const std::byte* data() const { return static_cast<const std::byte*>(data_.get()); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view text() const { return {static_cast<const char*>(data_.get()), size_}; }

  Bytes slice(size_t offset, size_t size) const;
  /// Shares the bytes where they are aligned for `type`, and copies them otherwise.
  Tensor to_tensor(DataType type, Shape shape) const;

  bool operator==(const Bytes& other) const { return text() == other.text(); }

 private:
  std::shared_ptr<const void> data_;
  size_t size_ = 0;
};

}  // namespace ingot
