#pragma once

#include "plan/backend.h"

namespace ingot::worker {

/// What memory holds before a tactic writes it. As a float of any width, it is a NaN.
constexpr std::byte poison{0xff};
constexpr size_t guard_bytes = 16 << 10;

/// Device memory with poisoned guards on both sides.
struct Guarded {
  std::shared_ptr<void> memory;
  std::byte* data = nullptr;
  size_t bytes = 0;
};

/// The device that tactics are tried on. Its queue stays entered, and bulk data never crosses to the host.
class Rig {
 public:
  explicit Rig(std::shared_ptr<DeviceHandle> device);

  DeviceHandle& device() { return *device_; }
  Queue& queue() { return *queue_; }

  /// On a CPU that other programs keep busy, a team's time is that of waiting for its members. So from here on, work
  /// runs on one thread if that is the case, and on all if it is not. Returns whether it is. No launch may be alive.
  bool adapt_to_crowding();

  /// The data starts `misalignment` bytes after a multiple of 256.
  Guarded allocate(size_t bytes, size_t misalignment = 0);
  /// Poisoned. It lasts until the next call.
  Guarded workspace(size_t bytes);

  /// Repeats `block` from the host.
  void fill(const Guarded& buffer, const Tensor& block);
  void fill_with_poison(const Guarded& buffer);
  bool has_intact_guards(const Guarded& buffer);

  /// Queues work that pushes everything out of the device's cache.
  void evict_cache();

 private:
  void poison_range(std::byte* start, size_t bytes);
  /// Repeats the first `filled` bytes over the rest.
  void repeat_start(std::byte* start, size_t filled, size_t bytes);

  std::shared_ptr<DeviceHandle> device_;
  std::unique_ptr<Queue> queue_;
  std::optional<QueueScope> scope_;
  bool is_crowded_ = false;
  std::shared_ptr<void> poison_;
  std::shared_ptr<void> ballast_;
  Guarded workspace_;
};

}  // namespace ingot::worker
