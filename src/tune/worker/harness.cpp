#include "tune/worker/harness.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>

#include "base/parallel.h"

namespace ingot::worker {
namespace {

constexpr size_t poison_bytes = 4 << 20;

std::chrono::nanoseconds time_of_this_thread() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Spins on every core for longer than a time slice, and tells whether some thread had to share its core.
bool some_core_is_shared() {
  constexpr std::chrono::milliseconds spin(6);
  std::atomic<bool> is_shared = false;
  run_in_parallel(available_cores(), [&](int64_t) {
    const auto start = std::chrono::steady_clock::now();
    for (const auto end = time_of_this_thread() + spin; time_of_this_thread() < end;) {
    }
    if (std::chrono::steady_clock::now() - start > spin * 1.5) is_shared = true;
  });
  return is_shared;
}

}  // namespace

Harness::Harness(std::shared_ptr<DeviceHandle> device)
    : device_(std::move(device)),
      queue_(device_->create_queue(0)),
      scope_(std::in_place, *queue_),
      poison_(device_->allocate(poison_bytes)) {
  const std::vector<std::byte> block(guard_bytes, poison);
  queue_->copy(poison_.get(), block.data(), block.size(), Queue::Direction::to_device);
  repeat_start(static_cast<std::byte*>(poison_.get()), block.size(), poison_bytes);
  queue_->wait();
}

bool Harness::adapt_to_contention() {
  if (device_->id().kind != Device::Kind::cpu) return false;
  // Only two probes in a row change the mode, since one may see a brief load or a brief lull.
  for (int probe = 0; probe < 2; ++probe) {
    if (some_core_is_shared() == is_contended_) return is_contended_;
  }
  is_contended_ = !is_contended_;
  scope_.reset();
  queue_ = device_->create_queue(is_contended_ ? 1 : 0);
  scope_.emplace(*queue_);
  return is_contended_;
}

GuardedBuffer Harness::allocate(size_t bytes, size_t misalignment) {
  GuardedBuffer buffer = {device_->allocate(misalignment + bytes + 2 * guard_bytes), nullptr, bytes};
  buffer.data = static_cast<std::byte*>(buffer.memory.get()) + misalignment + guard_bytes;
  poison_range(buffer.data - guard_bytes, guard_bytes);
  poison_range(buffer.data + bytes, guard_bytes);
  return buffer;
}

GuardedBuffer Harness::workspace(size_t bytes) {
  if (!workspace_.memory || workspace_.bytes < bytes) {
    queue_->wait();
    workspace_ = {};
    workspace_ = allocate(bytes);
  }
  poison_range(workspace_.data, bytes + guard_bytes);
  return {workspace_.memory, workspace_.data, bytes};
}

void Harness::fill(const GuardedBuffer& buffer, const Tensor& block) {
  const size_t first = std::min(block.byte_count(), buffer.bytes);
  queue_->copy(buffer.data, block.raw_data(), first, Queue::Direction::to_device);
  repeat_start(buffer.data, first, buffer.bytes);
}

void Harness::fill_with_poison(const GuardedBuffer& buffer) {
  poison_range(buffer.data, buffer.bytes);
}

bool Harness::has_intact_guards(const GuardedBuffer& buffer) {
  std::vector<std::byte> guards(2 * guard_bytes);
  queue_->copy(guards.data(), buffer.data - guard_bytes, guard_bytes, Queue::Direction::to_host);
  queue_->copy(guards.data() + guard_bytes, buffer.data + buffer.bytes, guard_bytes, Queue::Direction::to_host);
  queue_->wait();
  return std::ranges::all_of(guards, [](std::byte byte) { return byte == poison; });
}

void Harness::evict_cache() {
  const size_t bytes = device_->cache_bytes();
  if (!cache_filler_) cache_filler_ = device_->allocate(2 * bytes);
  auto* filler = static_cast<std::byte*>(cache_filler_.get());
  queue_->copy(filler + bytes, filler, bytes, Queue::Direction::within_device);
}

void Harness::poison_range(std::byte* start, size_t bytes) {
  const size_t first = std::min(bytes, poison_bytes);
  queue_->copy(start, poison_.get(), first, Queue::Direction::within_device);
  repeat_start(start, first, bytes);
}

void Harness::repeat_start(std::byte* start, size_t filled, size_t bytes) {
  for (; filled < bytes; filled *= 2) {
    queue_->copy(start + filled, start, std::min(filled, bytes - filled), Queue::Direction::within_device);
  }
}

}  // namespace ingot::worker
