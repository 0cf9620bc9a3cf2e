#pragma once

#include "tune/worker/test_memory.h"

namespace ingot::worker {

/// One tactic, ready to run on a stage.
class Runner {
 public:
  /// Throws `unsupported` if the tactic does not suit the step.
  Runner(Rig& rig, Stage& stage, const Step& step, const StepOptions& options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  /// Waits, since a tactic that throws may have left kernels in flight.
  ~Runner();

  /// Runs it once, and returns the time. That includes the cost of launching, and finds the weights in the cache.
  double run_once();

  /// The time of one launch among `launches` in a row, as in a model: recorded where the device can do that, and with
  /// weights that come from memory. It gives up early where `best_ms` is out of reach.
  double measure(int launches, double best_ms);

  bool has_intact_guards();

 private:
  void prepare_copies(int launches);
  void add_launch(int copy);
  void launch(int copy);

  Rig& rig_;
  Stage& stage_;
  const Step& step_;
  const StepOptions& options_;
  std::vector<std::unique_ptr<Routine>> routines_;
  std::vector<std::unique_ptr<Launch>> launches_;
  Guarded workspace_;
  int copies_ = 1;
};

}  // namespace ingot::worker
