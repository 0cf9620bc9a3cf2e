#pragma once

#include "tune/worker/test_memory.h"

namespace ingot::worker {

/// One tactic, loaded and ready to run on a test problem's memory.
class TacticRunner {
 public:
  /// Throws `unsupported` if the tactic does not suit the step.
  TacticRunner(Harness& harness, TestMemory& memory, const Step& step, const StepOptions& options);
  TacticRunner(const TacticRunner&) = delete;
  TacticRunner& operator=(const TacticRunner&) = delete;
  /// Waits, since a tactic that throws may have left kernels in flight.
  ~TacticRunner();

  /// Runs it once, and returns the time. That includes the cost of launching, and finds the weights in the cache.
  double run_once();

  /// The time of one launch among `launches` in a row, as in a model: in a captured graph where the device has those,
  /// and with weights that come from memory. It gives up early where `best_ms` is out of reach.
  double measure(int launches, double best_ms);

  bool has_intact_guards();

 private:
  void prepare_copies(int launches);
  void add_launch(int copy);
  void launch(int copy);

  Harness& harness_;
  TestMemory& memory_;
  const Step& step_;
  const StepOptions& options_;
  std::vector<std::unique_ptr<Routine>> routines_;
  std::vector<std::unique_ptr<Launch>> launches_;
  GuardedBuffer workspace_;
  int copies_ = 1;
};

}  // namespace ingot::worker
