#pragma once

#include <functional>
#include <span>

#include "plan/plan.h"

// The interface that a back-end module implements. Every failure is an `Error`, and no destructor throws.
// Whoever owns one of these objects keeps its maker alive, and waits for the queue before releasing anything in use.

namespace ingot {

/// The addresses for one launch: of each view's first element, with the view's offset applied.
/// Buffers start on multiples of `DeviceHandle::alignment`, and the workspace on a multiple of 256 bytes.
struct Operands {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  void* workspace = nullptr;
  int32_t fault_code = 1;  ///< What the queue reports if this launch meets a subscript out of range, or overflows.
};

/// A step at fixed sizes, on one queue. Running it allocates nothing and can be captured.
class Launch {
 public:
  virtual ~Launch() = default;
  /// Scratch memory, whose content is arbitrary at the start of each run.
  virtual size_t workspace_bytes() const = 0;
  virtual void run(const Operands& operands) = 0;
  /// False only for some plugins, which may also allocate and wait.
  virtual bool is_capturable() const { return true; }
};

/// Launches that were captured with their addresses: a CUDA graph.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
  virtual void replay() = 0;
  virtual int kernel_count() const = 0;
};

/// Runs one context's work, in order. One thread uses it at a time, though not always the same one.
class Queue {
 public:
  enum class Direction { to_device, to_host, within_device };

  virtual ~Queue() = default;

  /// Copies, launches, captures, `wait` and `time_ms` happen between `enter` and `leave`. The work goes to the
  /// caller's stream, or to the queue's own if there is none, and follows all that the queue was given before.
  virtual void enter(std::optional<void*> stream) = 0;
  virtual void leave() noexcept = 0;

  /// Host memory that is read is free again on return; host memory that is written is complete after `wait`.
  virtual void copy(void* to, const void* from, size_t bytes, Direction direction) = 0;
  /// Captures what `launches` runs, without running it. Null where this queue cannot capture, or cannot just now.
  virtual std::unique_ptr<CapturedGraph> capture(const std::function<void()>& launches) = 0;
  /// Whether the caller is capturing this stream into a graph of their own. It then takes only plain launches and
  /// copies within the device: no replay, no wait.
  virtual bool is_captured() const { return false; }
  /// Waits for all work so far. Returns and clears the `fault_code` of a launch that met one, or 0.
  virtual int32_t wait() = 0;
  /// The `fault_code` of the first launch so far in which a checked value overflowed float16, or 0. These two do not
  /// wait, and need no `enter`.
  virtual int32_t overflow() const { return 0; }
  virtual void clear_overflow() {}
  /// Whether `wait` is known by now to return a fault. It does not wait either.
  virtual bool has_fault() const { return false; }
  /// Only waits, and so leaves a fault for `wait`.
  virtual void synchronize() {}
  /// The `CUstream` that work goes to just now, if there is one.
  virtual void* native_stream() const { return nullptr; }
  /// Runs `work`, waits, and returns the time that it took on the device.
  virtual double time_ms(const std::function<void()>& work) = 0;
};

/// Brackets the use of a queue.
class QueueScope {
 public:
  explicit QueueScope(Queue& queue, std::optional<void*> stream = {}) : queue_(queue) { queue.enter(stream); }
  QueueScope(const QueueScope&) = delete;
  QueueScope& operator=(const QueueScope&) = delete;
  ~QueueScope() { queue_.leave(); }

 private:
  Queue& queue_;
};

/// A step made ready on a device, with its code loaded and its weights packed. All contexts of an engine share it.
class Routine {
 public:
  virtual ~Routine() = default;
  /// Thread-safe; the caller has entered `queue`. Not called where every output is empty, but inputs may be.
  virtual std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const = 0;
};

/// An open device. Thread-safe.
class DeviceHandle {
 public:
  virtual ~DeviceHandle() = default;

  virtual Device id() const = 0;
  virtual const Target& target() const = 0;
  /// What a user should know before building here, such as that a library was left out.
  virtual std::vector<std::string> warnings() const { return {}; }
  /// What the address of a buffer must be a multiple of, beyond the size of its elements.
  virtual size_t alignment() const = 0;
  /// The size of the last-level cache. The tuner keeps weights out of it while timing.
  virtual size_t cache_bytes() const = 0;

  /// Uninitialised device memory, aligned to 256 bytes.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// Read-only copies on the device, complete on return. A CPU shares the tensors instead.
  virtual std::vector<std::shared_ptr<const void>> upload(std::span<const Tensor> constants) = 0;
  /// `threads` is for CPUs; 0 means all cores.
  virtual std::unique_ptr<Queue> create_queue(int threads) = 0;

  /// Every tactic worth timing, the likely fastest first. It may ask libraries, so it is called in the worker.
  virtual std::vector<Tactic> candidates(const Step& step, const StepOptions& options) = 0;
  /// Loads `step.tactic` and `step.code`. `constants` has the device address of each constant input's view, and null
  /// for the other inputs; they outlive the routine. Launches get the same values, but perhaps in other copies.
  virtual std::unique_ptr<Routine> load(const Step& step, const StepOptions& options,
                                        std::span<const void* const> constants) = 0;
};

/// A device or a library, as `ingot doctor` lists it.
struct Finding {
  std::string name;
  bool found = false;
  std::string detail;  ///< Its version and path, or why it is not usable.
  std::string remedy = {};
};

/// One kind of device. Thread-safe, and never destroyed.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::vector<Finding> diagnose() = 0;
  /// Throws `device_unavailable`, naming the missing piece.
  virtual std::shared_ptr<DeviceHandle> open(int ordinal) = 0;

  /// Tactics that are sure to work, best guess first; the last is the plain fallback. Needs no device.
  virtual std::vector<Tactic> defaults(const Step& step, const StepOptions& options, const Target& target) = 0;
  /// Whether `DeviceHandle::candidates` has a choice to offer that is worth timing.
  virtual bool is_tunable(const Step& step) = 0;
  /// By how many bytes the tactic's own form of the step's weights exceeds them. 0 for the plain fallback.
  virtual size_t weight_growth(const Step& /*step*/, const Tactic& /*tactic*/) { return 0; }
  /// The `code` for `step.tactic`, which may be empty. Needs no device.
  virtual Bytes compile(const Step& step, const StepOptions& options, const Target& target) = 0;
  /// The text that `compile` generates for `step.tactic`, if any. Needs no device.
  virtual std::string source(const Step& /*step*/, const StepOptions& /*options*/, const Target& /*target*/) {
    return {};
  }
};

/// Loads `libingot_cpu.so` or `libingot_cuda.so` on first use. Throws `device_unavailable` if that fails.
Backend& backend_for(Device::Kind kind);

}  // namespace ingot

/// The one symbol that a module exports.
extern "C" INGOT_API ingot::Backend* ingot_backend();
