#pragma once

#include <atomic>
#include <chrono>
#include <cstring>
#include <utility>

#include "backends/cpu/threads/team.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// Work runs at once, on the calling thread and its pool of workers.
class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(int threads) : threads_(threads) {}

  static CpuQueue& of(Queue& queue) { return static_cast<CpuQueue&>(queue); }

  /// The threads for a job of about this many single-thread cycles. Each must have enough to do to repay its start.
  Team team_for(double cycles) const {
    constexpr double cycles_per_thread = 6000;
    return {static_cast<int>(std::clamp<double>(cycles / cycles_per_thread, 1, threads_)), cycles};
  }
  void raise_fault(int32_t code) {
    int32_t none = 0;
    fault_.compare_exchange_strong(none, code);
  }
  void raise_overflow(int32_t code) {
    int32_t none = 0;
    overflow_.compare_exchange_strong(none, code);
  }

  void enter(std::optional<void*> /*stream*/) override {}
  void leave() noexcept override {}
  void copy(void* to, const void* from, size_t bytes, Direction /*direction*/) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& /*launches*/) override { return nullptr; }
  int32_t wait() override { return fault_.exchange(0); }
  int32_t overflow() const override { return overflow_; }
  void clear_overflow() override { overflow_ = 0; }
  double time_ms(const std::function<void()>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  int threads_;
  std::atomic<int32_t> fault_ = 0;
  std::atomic<int32_t> overflow_ = 0;
};

/// Lays out the parts of a workspace.
class WorkspaceLayout {
 public:
  /// Returns the part's offset in bytes.
  size_t add(size_t bytes) {
    constexpr size_t alignment = 64;
    return std::exchange(bytes_, bytes_ + (bytes + alignment - 1) / alignment * alignment);
  }
  size_t add_floats(int64_t count) { return add(count * sizeof(float)); }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

template <typename T>
T* part_at(void* workspace, size_t offset) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(workspace) + offset);
}

}  // namespace ingot::cpu
