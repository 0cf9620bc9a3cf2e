#pragma once

#include "runtime/executor.h"

namespace ingot::test {

/// What a lazy device has seen, and how it shall behave.
struct DeviceLog {
  int64_t allocations = 0;
  int64_t live_allocations = 0;
  int64_t live_launches = 0;
  int64_t live_graphs = 0;
  int64_t plain_launches = 0;
  int64_t replays = 0;
  int64_t capture_attempts = 0;
  int64_t waits = 0;
  int64_t pending = 0;

  bool can_capture = true;
  bool is_captured = false;
  int64_t failing_allocation = -1;
  /// Runs after each kernel, to plant a fault.
  std::function<void(const Step&, const Operands&)> after_kernel;
};

/// Lowers a graph of generated nodes for a device that, like a GPU at its worst, does nothing until it is waited for.
/// The test fails if anything is released while work is pending, or if an operand is misaligned.
std::shared_ptr<const Executable> load_on_lazy_device(std::string_view graph, DeviceLog& log);

std::vector<Binding> host_bindings(const std::vector<Tensor>& tensors);
/// One run from host tensors to host tensors.
std::vector<Tensor> run_once(Executor& executor, const std::vector<Tensor>& inputs);

}  // namespace ingot::test
