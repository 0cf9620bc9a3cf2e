#pragma once

#include <ingot/device.h>
#include <ingot/export.h>
#include <ingot/tensor.h>

#include <memory>
#include <string_view>

namespace ingot {

/// A dense, row-major tensor in memory that the caller owns.
struct TensorView {
  void* data = nullptr;
  DataType type = DataType::float32;
  Shape shape = {};
  Device device = Device::cpu();  ///< Where `data` points.

  static TensorView of(Tensor& tensor) { return {tensor.raw_data(), tensor.type(), tensor.shape()}; }
};

/// Copies between views of one type and size, on any devices. It is ordered on that `cudaStream_t`, and blocks.
INGOT_API void copy(const TensorView& from, const TensorView& to, void* stream = nullptr);

struct ContextOptions {
  /// The threads that one run uses on a CPU. 0: all cores.
  int threads = 0;
};

/// The memory and the state for running an engine, one inference at a time. Copies share them.
/// Any thread may use a context; one that enters while another is inside gets `Error::Code::busy`.
class Context {
 public:
  Context(const Context&) = default;
  Context& operator=(const Context&) = default;

  /// Sets an input or an output for the runs that follow. Its memory must last until they have finished.
  /// An output's view may be larger than the result, which then fills its start. One with no data unbinds the output.
  /// Memory on the engine's device is used in place; host memory for a GPU is copied.
  INGOT_API void bind(std::string_view name, const TensorView& view);

  /// Starts a run after this context's earlier ones, on its own stream. On a CPU the run is over on return.
  INGOT_API void enqueue();
  /// The same on the caller's `cudaStream_t`. A CPU ignores it.
  INGOT_API void enqueue(void* stream);
  /// Waits for all runs, and throws the error that one of them met, such as an index out of range.
  INGOT_API void wait();
  /// Runs and waits. Where fp16 overflows, it runs again in FP32, whereas `enqueue` leaves an error for the next call.
  INGOT_API void run();
  INGOT_API void run(void* stream);

  /// An output of the last run, with its true shape. The context holds an unbound one, until its next run.
  INGOT_API TensorView output(std::string_view name) const;
  /// The memory that this context holds on the engine's device. Weights belong to the engine.
  INGOT_API size_t memory_bytes() const;

 private:
  friend struct Internals;
  struct State;
  explicit Context(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace ingot
