#include "tune/worker/tuner_link.h"

#include <unistd.h>

namespace ingot::worker {
namespace {

/// The tuner's process may be suspended, or stopped in a debugger.
constexpr std::chrono::hours patience_with_tuner(24);

}  // namespace

Request TunerLink::next_request() {
  const std::optional<std::string> message = channel_.receive(patience_with_tuner);
  if (!message) _exit(0);
  return decode_request(*message);
}

void TunerLink::tell(const Reply& reply) {
  const std::lock_guard lock(sending_);
  if (!channel_.send(encode(reply), patience_with_tuner)) _exit(0);
}

void TunerLink::tell_and_exit(const Reply& reply) {
  tell(reply);
  _exit(1);
}

}  // namespace ingot::worker
