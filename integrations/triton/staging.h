#pragma once

#include <ingot/context.h>

#include <memory>

namespace ingot::triton {

/// Bytes on some device.
struct Region {
  std::byte* data = nullptr;
  size_t size = 0;
  Device device = Device::cpu();

  Region part(size_t offset, size_t bytes) const { return {data + offset, bytes, device}; }
};

/// Memory on an instance's device, in which requests are joined, and the copies to and from it.
class Staging {
 public:
  static std::unique_ptr<Staging> on(Device device);
  virtual ~Staging() = default;

  /// A slot keeps its address unless it has to grow, so that the engine's CUDA graphs are found again.
  Region reserve(size_t slot, size_t bytes);
  /// Starts a copy, after the earlier ones.
  virtual void copy(const Region& from, const Region& to) = 0;
  virtual void wait() {}
  /// The stream of those copies.
  virtual void* stream() const { return nullptr; }

 protected:
  explicit Staging(Device device) : device_(device) {}
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;

  const Device device_;

 private:
  struct Slot {
    std::shared_ptr<void> memory;
    size_t capacity = 0;
  };
  std::vector<Slot> slots_;
};

}  // namespace ingot::triton
