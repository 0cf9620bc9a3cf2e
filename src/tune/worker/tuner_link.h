#pragma once

#include <mutex>

#include "tune/protocol.h"

namespace ingot::worker {

/// The worker's end of the socket. Where the tuner has gone, the process ends, with no clean-up: after a bad tactic
/// that could crash or hang.
class TunerLink {
 public:
  WorkerRequest next_request();
  /// Thread-safe.
  void tell(const WorkerReply& reply);
  [[noreturn]] void tell_and_exit(const WorkerReply& reply);

 private:
  std::mutex sending_;
  MessageChannel channel_ = MessageChannel(Descriptor(worker_descriptor));
};

}  // namespace ingot::worker
