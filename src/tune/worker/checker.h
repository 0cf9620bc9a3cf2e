#pragma once

#include "tune/worker/test_memory.h"

namespace ingot::worker {

/// Checks what tactics write, on sampled regions of their outputs.
class Checker {
 public:
  /// The content of each region.
  using Snapshot = std::vector<Tensor>;

  /// A heavy step is compared with the oracle, and any other with the run that is given to `set_reference`.
  explicit Checker(const TestProblem& problem);
  void set_reference(const Snapshot& snapshot);

  Snapshot read_back(Harness& harness, const TestMemory& memory) const;
  /// What is wrong with a run on poisoned outputs, as words that follow the tactic's name.
  std::optional<std::string> find_fault(const Snapshot& snapshot) const;

 private:
  enum class Expectation : uint8_t { untouched, any_number, value };

  /// Neighbouring elements of an output.
  struct Region {
    int output = 0;
    int64_t first = 0;
    std::vector<Expectation> expected;
    std::vector<double> values = {};
    double typical_value = 0;  ///< Errors count relative to this and to the value itself.
  };

  void add_windows(int output);
  void add_samples();
  void add_tail_samples(int64_t offset, const std::vector<double>& results);

  const TestProblem& problem_;
  double tolerance_;
  std::vector<Region> regions_;
};

}  // namespace ingot::worker
