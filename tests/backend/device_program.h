#pragma once

#include <map>

#include "plan/backend.h"

namespace ingot::test {

/// A graph's steps on a device, each with all its default and candidate tactics. It takes no control flow.
///
/// Every operand and workspace lies between guard bytes, and starts out as NaN where it is not an input. Each launch
/// runs twice, the second time from a captured graph if there is one, and must give the same bytes.
class DeviceProgram {
 public:
  /// The inputs' shapes are the typical ones.
  DeviceProgram(DeviceHandle& device, const Graph& graph, std::span<const Tensor> typical_inputs, int threads);

  /// Round k runs each step's k-th tactic, or its last.
  int rounds() const;
  /// The steps and their tactics in that round.
  std::string describe_round(int round) const;

  struct Outcome {
    std::vector<Tensor> outputs;
    bool faulted = false;
    bool overflowed = false;
  };
  /// Throws where a step fails, or writes where it must not.
  Outcome run(int round, std::span<const Tensor> inputs);

 private:
  class GuardedMemory;

  Sizes sizes_of(std::span<const Tensor> inputs) const;
  int tactic_in(int round, size_t step) const;
  const Routine& routine(size_t step, int tactic);
  bool run_step(const Step& step, const Routine& routine, const Sizes& sizes, std::map<int, GuardedMemory>& memory);

  DeviceHandle& device_;
  Backend& backend_;
  Program program_;
  StepOptions options_;
  std::unique_ptr<Queue> queue_;
  std::map<int, std::shared_ptr<const void>> constants_;
  std::vector<std::vector<Tactic>> tactics_;
  std::map<std::pair<size_t, int>, std::unique_ptr<Routine>> routines_;
};

}  // namespace ingot::test
