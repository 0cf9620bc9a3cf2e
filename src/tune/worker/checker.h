#pragma once

#include "tune/worker/test_memory.h"

namespace ingot::worker {

/// Judges what tactics write, by patches of their outputs.
class Examiner {
 public:
  /// The content of each patch.
  using Snapshot = std::vector<Tensor>;

  /// A product is compared with the oracle. Other steps are compared with the run that `take_as_model` is shown.
  explicit Examiner(const Specimen& specimen);
  void take_as_model(const Snapshot& snapshot);

  Snapshot look(Rig& rig, const Stage& stage) const;
  /// What is wrong with a run on poisoned outputs, as words that follow the tactic's name.
  std::optional<std::string> find_fault(const Snapshot& snapshot) const;

 private:
  enum class Due : uint8_t { untouched, any_number, value };

  /// Neighbouring elements of an output.
  struct Patch {
    int output = 0;
    int64_t first = 0;
    std::vector<Due> due;
    std::vector<double> values = {};
    double typical_value = 0;  ///< Errors count relative to this and to the value itself.
  };

  void add_windows(int output);
  void add_samples();

  const Specimen& specimen_;
  double tolerance_;
  std::vector<Patch> patches_;
};

}  // namespace ingot::worker
