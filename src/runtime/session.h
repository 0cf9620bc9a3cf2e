#pragma once

#include "runtime/executable.h"

namespace ingot {

/// Device memory that grows on demand.
struct DeviceBlock {
  std::shared_ptr<void> memory;
  size_t capacity = 0;

  std::byte* data() const { return static_cast<std::byte*>(memory.get()); }
};

struct RunStatistics {
  size_t held_bytes = 0;       ///< All device memory of the executor.
  size_t arena_bytes = 0;      ///< The part of it that holds temporaries.
  size_t workspace_bytes = 0;  ///< The part of it that steps use as scratch.
  size_t peak_live_bytes = 0;  ///< The largest set of temporaries that lived at once.
  int64_t kernels = 0;         ///< In the last run.
  int64_t preparations = 0;    ///< How often a segment was prepared for new sizes.
  int64_t captured_graphs = 0;
};

/// A buffer that a step writes.
struct WrittenBuffer {
  std::byte* start = nullptr;
  size_t bytes = 0;
};

/// A step that is about to run.
struct Dispatch {
  int number = 0;
  const Step& step;
  Launch& launch;
  const Operands& operands;
  std::span<const WrittenBuffer> written;  ///< For each output.
};

/// What a run throws if that step overflowed float16.
Error overflow_error(const Step& step);

class Session;
/// Runs each step in place of the runtime, to time or to check it.
using Interceptor = std::function<void(Session&, const Dispatch&)>;

/// What all programs of one executor share: the queue, the sizes, the arena and the workspace.
/// Whoever calls a method has entered the queue.
class Session {
 public:
  Session(std::shared_ptr<const Executable> executable, int threads);

  const Executable& executable() const { return *executable_; }
  Queue& queue() { return *queue_; }

  /// Makes room for `bytes`, keeping the first `kept`. The address changes only if the block grows.
  std::byte* reserve(DeviceBlock& block, size_t bytes, size_t kept = 0);
  std::byte* reserve_arena(const ArenaLayout& layout);
  std::byte* reserve_workspace(size_t bytes);

  void copy(void* to, const void* from, size_t bytes, Queue::Direction direction = Queue::Direction::within_device);
  /// Copies from the device, and waits. It throws after an overflow, so that a wrong value cannot keep a loop running.
  void read(void* to, const void* from, size_t bytes);
  bool has_fault() const { return fault_ != 0 || queue_->has_fault(); }
  /// Waits so that something can be released. A fault is kept for `wait`.
  void drain();
  /// Waits, and throws if a step met an index out of range.
  void wait();
  /// The first step so far that overflowed float16, or null. It neither waits nor needs the queue entered.
  const Step* overflow() const;

  Sizes sizes;
  RunStatistics statistics;
  Interceptor interceptor;
  /// The caller's memory, aligned to 256 bytes. It is the arena of each segment that fits it.
  std::span<std::byte> lent_arena;

 private:
  std::shared_ptr<const Executable> executable_;
  std::unique_ptr<Queue> queue_;
  DeviceBlock arena_;
  DeviceBlock workspace_;
  int32_t fault_ = 0;
  bool was_captured_ = false;
  std::vector<DeviceBlock> outgrown_;  // Kept once the caller has captured a run: their graph may still use them.
};

}  // namespace ingot
