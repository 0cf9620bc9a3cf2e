#include "tune/worker/tuner_link.h"

#include <unistd.h>

namespace ingot::worker {
namespace {

/// The tuner's process may be suspended, or stopped in a debugger.
constexpr std::chrono::hours tuner_timeout(24);

}  // namespace

WorkerRequest TunerLink::next_request() {
  const std::optional<std::string> message = channel_.receive(tuner_timeout);
  if (!message) _exit(0);
  return decode_request(*message);
}

void TunerLink::tell(const WorkerReply& reply) {
  const std::lock_guard lock(sending_);
  if (!channel_.send(encode(reply), tuner_timeout)) _exit(0);
}

void TunerLink::tell_and_exit(const WorkerReply& reply) {
  tell(reply);
  _exit(1);
}

}  // namespace ingot::worker
