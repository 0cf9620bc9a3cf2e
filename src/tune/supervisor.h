#pragma once

#include <functional>

#include "tune/worker_process.h"

namespace ingot {

using Seconds = std::chrono::duration<double>;

struct WorkerSetup {
  std::string program = worker_path();
  /// How long a tactic may take on a small step before it counts as hanging.
  Seconds patience = Seconds(20);
};

/// What a worker found out about one tactic.
struct Verdict {
  enum class Kind {
    timed,
    unsuited,
    wrong,
    lethal,       ///< It crashed, hung, or damaged the worker.
    interrupted,  ///< The worker may have been killed from outside, so nothing is known.
  };

  Kind kind = Kind::timed;
  Tactic tactic;
  std::string why = {};  ///< Words that follow the tactic's name.
  double ms = 0;
};

/// Gets requests answered, whatever happens to the workers: it starts them, watches them, and replaces them.
class Supervisor {
 public:
  /// How a request ended, if not in full.
  struct Shortfall {
    enum class Kind { stopped, step_failed, no_worker };
    Kind kind = Kind::stopped;
    std::string why = {};
  };

  /// `goes_on` is asked several times a second. It may throw. A worker with no device has an empty identity.
  Supervisor(WorkerSetup setup, std::optional<Device> device, std::string identity, std::function<bool()> goes_on)
      : setup_(std::move(setup)), device_(device), identity_(std::move(identity)), goes_on_(std::move(goes_on)) {}

  /// Each tactic gets `allowance` on top of the usual patience.
  std::optional<Shortfall> run(Request request, Seconds allowance, const std::function<void(const Verdict&)>& report);

 private:
  /// The worker has ended, or has been ended.
  struct Loss {
    std::string why;
    /// Unknown where the host ignores SIGCHLD or reaps every child.
    enum class Cause { own, outside, unknown } cause = Cause::own;
  };
  struct Stop {};
  using Event = std::variant<Reply, Loss, Stop>;

  std::optional<Shortfall> start_worker();
  Event await_event(Seconds patience);
  Loss examine_ended_worker();

  WorkerSetup setup_;
  std::optional<Device> device_;
  std::string identity_;
  std::function<bool()> goes_on_;
  std::optional<WorkerProcess> worker_;
};

}  // namespace ingot
