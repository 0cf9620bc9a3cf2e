#pragma once

#include <deque>

#include "tune/worker/harness.h"
#include "tune/worker/test_problem.h"

namespace ingot::worker {

/// A specimen's operands on the device, which all its tactics share.
class Stage {
 public:
  Stage(Rig& rig, const Specimen& specimen);

  /// The inputs' addresses. Each `copy` has constants of its own, with the same content.
  std::span<const void* const> inputs(int copy);
  /// As `DeviceHandle::load` takes them.
  std::vector<const void*> constants(int copy);
  size_t constant_bytes() const;

  std::span<void* const> outputs() const { return output_addresses_; }
  const std::vector<Guarded>& output_buffers() const { return outputs_; }

 private:
  Guarded allocate(const Layout& layout);

  Rig& rig_;
  const Specimen& specimen_;
  std::vector<Guarded> input_buffers_;
  std::deque<std::vector<const void*>> input_addresses_;  // A deque, since spans point into it.
  std::vector<Guarded> outputs_;
  std::vector<void*> output_addresses_;
};

}  // namespace ingot::worker
