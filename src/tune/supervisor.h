#pragma once

#include <functional>

#include "tune/worker_process.h"

namespace ingot {

using Seconds = std::chrono::duration<double>;

struct WorkerSetup {
  std::string program = worker_path();
  /// How long a tactic may take on a small step before it counts as hanging.
  Seconds timeout = Seconds(20);
};

/// What a worker found out about one tactic.
struct Verdict {
  enum class Kind {
    timed,
    unsuited,
    wrong,
    fatal,        ///< It crashed, hung, or damaged the worker.
    interrupted,  ///< The worker may have been killed from outside, so nothing is known.
  };

  Kind kind = Kind::timed;
  Tactic tactic;
  std::string why = {};  ///< Words that follow the tactic's name.
  double ms = 0;
};

/// Runs requests in a worker process, which it starts, watches, and restarts after a crash or a hang.
class Supervisor {
 public:
  /// How a request ended, if not in full.
  struct EarlyExit {
    enum class Kind { stopped, step_failed, no_worker };
    Kind kind = Kind::stopped;
    std::string why = {};
  };

  /// `should_continue` is asked several times a second. It may throw. A worker with no device has an empty identity.
  Supervisor(WorkerSetup setup, std::optional<Device> device, std::string identity,
             std::function<bool()> should_continue)
      : setup_(std::move(setup)),
        device_(device),
        identity_(std::move(identity)),
        should_continue_(std::move(should_continue)) {}

  /// Each tactic gets `allowance` on top of the usual timeout.
  std::optional<EarlyExit> run(WorkerRequest request, Seconds allowance,
                               const std::function<void(const Verdict&)>& report);

 private:
  /// The worker has ended, or has been ended.
  struct WorkerExit {
    std::string why;
    /// Unknown where the host ignores SIGCHLD or reaps every child.
    enum class Cause { own, outside, unknown } cause = Cause::own;
  };
  struct Stop {};
  using Event = std::variant<WorkerReply, WorkerExit, Stop>;

  std::optional<EarlyExit> start_worker();
  Event await_event(Seconds timeout);
  WorkerExit examine_ended_worker();

  WorkerSetup setup_;
  std::optional<Device> device_;
  std::string identity_;
  std::function<bool()> should_continue_;
  std::optional<WorkerProcess> worker_;
};

}  // namespace ingot
