#pragma once

#include <deque>

#include "tune/worker/harness.h"
#include "tune/worker/test_problem.h"

namespace ingot::worker {

/// A test problem's operands on the device, which all its tactics share.
class TestMemory {
 public:
  TestMemory(Harness& harness, const TestProblem& problem);

  /// The inputs' addresses. Each `copy` has constants of its own, with the same content.
  std::span<const void* const> inputs(int copy);
  /// As `DeviceHandle::load` takes them.
  std::vector<const void*> constants(int copy);
  size_t constant_bytes() const;

  std::span<void* const> outputs() const { return output_addresses_; }
  const std::vector<GuardedBuffer>& output_buffers() const { return outputs_; }

 private:
  GuardedBuffer allocate(const ConcreteView& view);

  Harness& harness_;
  const TestProblem& problem_;
  std::vector<GuardedBuffer> input_buffers_;
  std::deque<std::vector<const void*>> input_addresses_;  // A deque, since spans point into it.
  std::vector<GuardedBuffer> outputs_;
  std::vector<void*> output_addresses_;
};

}  // namespace ingot::worker
