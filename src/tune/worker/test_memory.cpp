#include "tune/worker/test_memory.h"

#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::worker {

TestMemory::TestMemory(Harness& harness, const TestProblem& problem) : harness_(harness), problem_(problem) {
  for (const ConcreteView& view : problem.outputs) {
    output_addresses_.push_back(outputs_.emplace_back(allocate(view)).data);
  }
  inputs(0);
}

std::span<const void* const> TestMemory::inputs(int copy) {
  while (std::ssize(input_addresses_) <= copy) {
    std::vector<const void*> addresses;
    for (size_t input = 0; input < problem_.inputs.size(); ++input) {
      if (!input_addresses_.empty() && !problem_.step.inputs[input].is_constant) {
        addresses.push_back(input_addresses_[0][input]);
        continue;
      }
      const GuardedBuffer& buffer = input_buffers_.emplace_back(allocate(problem_.inputs[input]));
      harness_.fill(buffer, problem_.blocks[input]);
      addresses.push_back(buffer.data);
    }
    harness_.queue().wait();
    input_addresses_.push_back(std::move(addresses));
  }
  return input_addresses_[copy];
}

std::vector<const void*> TestMemory::constants(int copy) {
  std::vector<const void*> addresses;
  for (const void* address : inputs(copy)) {
    addresses.push_back(problem_.step.inputs[addresses.size()].is_constant ? address : nullptr);
  }
  return addresses;
}

size_t TestMemory::constant_bytes() const {
  size_t bytes = 0;
  for (size_t input = 0; input < problem_.inputs.size(); ++input) {
    if (problem_.step.inputs[input].is_constant) bytes += input_buffers_[input].bytes;
  }
  return bytes;
}

GuardedBuffer TestMemory::allocate(const ConcreteView& view) {
  return harness_.allocate(byte_count(view.element, {view.span}), view.misalignment);
}

}  // namespace ingot::worker
