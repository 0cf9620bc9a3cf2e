#include "base/io/bytes.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/data_type.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {

std::shared_ptr<void> allocate_host(size_t bytes) {
  constexpr size_t cache_line = 64;
  constexpr size_t huge_page = size_t{2} << 20;
  const bool wants_huge_pages = bytes >= 4 * huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, wants_huge_pages ? huge_page : cache_line, bytes == 0 ? 1 : bytes) != 0) {
    fail(Code::out_of_memory, Remedy{"free some memory or use smaller shapes"}, "cannot allocate {} of host memory",
         bytes_text(bytes));
  }
  // Page faults are most of the cost of reading a large engine.
  if (wants_huge_pages) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return {memory, std::free};
}

Tensor uninitialized_tensor(DataType type, Shape shape) {
  auto elements = allocate_host(byte_count(type, shape));
  return {type, std::move(shape), std::move(elements)};
}

Bytes Bytes::copy_of(std::string_view text) {
  return copy_of(text.data(), text.size());
}

Bytes Bytes::copy_of(const void* data, size_t size) {
  auto copy = allocate_host(size);
  if (size > 0) std::memcpy(copy.get(), data, size);
  return {std::move(copy), size};
}

Bytes Bytes::of(const Tensor& tensor) {
  return {std::shared_ptr<const void>(std::make_shared<Tensor>(tensor), tensor.raw_data()), tensor.byte_count()};
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  ensure(offset <= size_ && size <= size_ - offset, "a slice lies within its bytes");
  return {std::shared_ptr<const void>(data_, data() + offset), size};
}

Tensor Bytes::to_tensor(DataType type, Shape shape) const {
  ensure(byte_count(type, shape) == size_, "a tensor's bytes match its shape");
  const bool aligned = reinterpret_cast<uintptr_t>(data()) % size_of(type) == 0;
  return {type, std::move(shape), std::const_pointer_cast<void>(aligned ? data_ : copy_of(text()).data_)};
}

}  // namespace ingot
