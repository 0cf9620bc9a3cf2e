#pragma once

#include "plan/backend.h"

namespace ingot::worker {

/// What memory holds before a tactic writes it. As a float of any width, it is a NaN.
constexpr std::byte poison{0xff};
constexpr size_t guard_bytes = 16 << 10;

/// Device memory with poisoned guards on both sides.
struct GuardedBuffer {
  std::shared_ptr<void> memory;
  std::byte* data = nullptr;
  size_t bytes = 0;
};

/// The device that tactics are tried on. Its queue stays entered, and bulk data never crosses to the host.
class Harness {
 public:
  explicit Harness(std::shared_ptr<DeviceHandle> device);

  DeviceHandle& device() { return *device_; }
  Queue& queue() { return *queue_; }

  /// Switches to one thread if other programs keep the CPU busy, since a team's time would then measure preemption, and
  /// back to all threads if not. Returns whether it is busy. No launch may be alive.
  bool adapt_to_contention();

  /// The data starts `misalignment` bytes after a multiple of 256.
  GuardedBuffer allocate(size_t bytes, size_t misalignment = 0);
  /// Poisoned. It lasts until the next call.
  GuardedBuffer workspace(size_t bytes);

  /// Repeats `block` from the host.
  void fill(const GuardedBuffer& buffer, const Tensor& block);
  void fill_with_poison(const GuardedBuffer& buffer);
  bool has_intact_guards(const GuardedBuffer& buffer);

  /// Queues work that pushes everything out of the device's cache.
  void evict_cache();

 private:
  void poison_range(std::byte* start, size_t bytes);
  /// Repeats the first `filled` bytes over the rest.
  void repeat_start(std::byte* start, size_t filled, size_t bytes);

  std::shared_ptr<DeviceHandle> device_;
  std::unique_ptr<Queue> queue_;
  std::optional<QueueScope> scope_;
  bool is_contended_ = false;
  std::shared_ptr<void> poison_;
  std::shared_ptr<void> cache_filler_;
  GuardedBuffer workspace_;
};

}  // namespace ingot::worker
