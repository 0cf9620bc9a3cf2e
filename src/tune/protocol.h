#pragma once

#include <chrono>

#include "base/io/file.h"
#include "plan/plan.h"

// What the tuner and its worker say to each other. The worker greets with `ready`, then answers each request with
// replies that end in `done`, `failed` or `fatal`.

namespace ingot {

/// The descriptor on which the worker finds its end of the socket.
constexpr int worker_descriptor = 3;

/// How long a worker that is told to end may take to finish its kernel.
constexpr std::chrono::seconds termination_grace(10);

/// A worker's argument in place of a device, where it needs none.
constexpr const char* no_device = "none";

struct WorkerRequest {
  std::string step = {};                   ///< From `write_step`.
  std::vector<std::string> excluded = {};  ///< Globs.
  std::vector<std::string> skipped = {};   ///< Tactics that are known to be bad, or that an earlier worker tried.
  double best_ms = 0;                      ///< The time to beat; 0 if there is none yet.
  bool compiles_one_by_one = false;        ///< So that a crash in the compiler can be pinned on a tactic.
  /// If set, the request is to try a plugin from this library, and no tactic is timed.
  std::string plugin_library = {};
  std::vector<std::string> plugin_constants = {};  ///< The bytes of each input; empty for random ones.
  /// Steps of later requests. Compiling their tactics along with this step's keeps all cores busy.
  std::vector<std::string> upcoming_steps = {};
};

struct WorkerReply {
  enum class Kind {
    ready,     ///< The device is open. The text is its `identity_of`.
    busy,      ///< Doing work that no single tactic is to blame for.
    queuing,   ///< Waiting for another build to leave the device.
    trying,    ///< Until the next reply, a crash or a hang is blamed on this tactic.
    timed,     ///< The tactic is right.
    skipped,   ///< It does not suit the step.
    rejected,  ///< It is wrong.
    fatal,     ///< It may have damaged the worker, which ends.
    done,
    failed,  ///< The device could not be opened, or the step not be set up. The worker ends.
  };

  Kind kind = Kind::busy;
  Tactic tactic = {};
  std::string text = {};  ///< Why, as words that follow the tactic's name.
  double ms = 0;
};

/// Equal where timings carry over: the same hardware, libraries and version of Ingot's plans.
std::string identity_of(const Target& target);

std::string encode(const WorkerRequest& request);
std::string encode(const WorkerReply& reply);
WorkerRequest decode_request(std::string_view message);
WorkerReply decode_reply(std::string_view message);

/// Whole messages over a stream socket. It raises no signal, and never waits longer than it is told to.
class MessageChannel {
 public:
  explicit MessageChannel(Descriptor socket) : socket_(std::move(socket)) {}

  /// False if the other side has gone, or does not take the message in time.
  bool send(std::string_view message, std::chrono::milliseconds timeout);
  /// Nothing if no message is complete in time, or if the other side has gone.
  std::optional<std::string> receive(std::chrono::milliseconds timeout);
  /// Whether `receive` has met the end.
  bool has_ended() const { return has_ended_; }

 private:
  std::optional<std::string> take_message();

  Descriptor socket_;
  std::string received_;
  bool has_ended_ = false;
};

}  // namespace ingot
