#include <ingot/tensor.h>

#include <cstring>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/shape.h"

namespace ingot {

Tensor::Tensor(DataType type, Shape shape) : Tensor(uninitialized_tensor(type, std::move(shape))) {
  std::memset(raw_data(), 0, byte_count());
}

Tensor::Tensor(DataType type, Shape shape, std::shared_ptr<void> elements)
    : type_(type), shape_(std::move(shape)), elements_(std::move(elements)) {
  if (ingot::byte_count(type_, shape_) > 0 && !elements_) {
    fail(Code::invalid_argument, "a tensor of {} was given a null pointer", shape_text(shape_));
  }
  if (reinterpret_cast<uintptr_t>(raw_data()) % size_of(type_) != 0) {
    fail(Code::invalid_argument, "{} elements must be aligned to {} bytes", to_string(type_), size_of(type_));
  }
}

int64_t Tensor::element_count() const noexcept {
  uint64_t count = 1;
  for (const int64_t size : shape_) count *= size;
  return static_cast<int64_t>(count);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructors have refused any type without a size.
size_t Tensor::byte_count() const noexcept {
  return (element_count() * bits_of(type_) + 7) / 8;
}

Tensor Tensor::reshaped(Shape shape) const {
  expect_count(ingot::element_count(shape));
  return {type_, std::move(shape), elements_};
}

void Tensor::expect_type(DataType type) const {
  if (type != type_) fail(Code::invalid_argument, "the tensor holds {}, not {}", to_string(type_), to_string(type));
}

void Tensor::expect_count(size_t count) const {
  if (static_cast<int64_t>(count) != element_count()) {
    fail(Code::invalid_argument, "a tensor of {} has {} elements, not {}", shape_text(shape_), element_count(), count);
  }
}

}  // namespace ingot
