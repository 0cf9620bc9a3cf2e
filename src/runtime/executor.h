#pragma once

#include "runtime/frame.h"

namespace ingot {

/// The caller's memory for an input or an output.
struct Binding {
  void* data = nullptr;  ///< Null for an output that the executor shall hold itself.
  Shape shape = {};      ///< Of an output, it only says how much room there is.
  bool on_device = true;
};

/// Runs an executable, one inference at a time. A run with sizes and addresses seen before allocates nothing.
class Executor {
 public:
  /// `threads` is for CPUs; 0 means all cores.
  explicit Executor(std::shared_ptr<const Executable> executable, int threads = 0);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  /// Waits for the work in flight.
  ~Executor();

  /// Memory that is not on the device, is misaligned, or is both read and written goes through a copy.
  /// State, such as a KV cache, is updated in place if its input and its output are bound to the same memory.
  void enqueue(std::span<const Binding> inputs, std::span<const Binding> outputs, std::optional<void*> stream = {});
  void wait();
  /// Whether the caller is capturing that stream into a graph.
  bool is_captured(std::optional<void*> stream);
  bool has_fault() const { return session_.has_fault(); }
  /// The first step to overflow float16 since the last call, or null. It does not wait.
  const Step* take_overflow();
  /// The inputs of the last run, with the executor's copy of each that went through one: an output may have
  /// overwritten the original.
  std::vector<Binding> preserved(std::span<const Binding> inputs) const;

  /// Where an output of the last run lies: in the memory that was bound, or else in the executor's own.
  struct Delivered {
    void* data = nullptr;
    bool on_device = true;
  };
  Delivered delivered(int output) const { return delivered_[output]; }
  const Shape& output_shape(int output) const { return main_.output_shape(output); }
  /// Waits, and copies all outputs of the last run to the host.
  std::vector<Tensor> fetch_outputs();

  /// Allocates now what inputs of these shapes will need.
  void reserve(std::span<const Shape> shapes);
  void lend_arena(std::span<std::byte> memory) { session_.lent_arena = memory; }
  /// The time on the device of the runs that `work` enqueues.
  double time_ms(const std::function<void()>& work);
  /// Hands each step of later runs to `interceptor`, unless it is empty. Returns the one before.
  Interceptor intercept(Interceptor interceptor);

  const Executable& executable() const { return session_.executable(); }
  const RunStatistics& statistics() const { return session_.statistics; }

 private:
  const Program& program() const { return executable().plan().main; }
  bool is_usable(const Binding& binding, DataType type) const;
  bool is_overwritten(int number, const Binding& input, size_t bytes, std::span<const Binding> outputs) const;
  void deliver(int output, const Binding& binding);

  Session session_;
  Frame main_;
  std::vector<DeviceBlock> staged_inputs_;
  std::vector<bool> is_staged_;  // In the last run.
  std::vector<size_t> output_capacities_;
  std::vector<Delivered> delivered_;
  size_t alignment_;
  bool is_timing_ = false;
};

}  // namespace ingot
