#include "tune/worker/termination.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "tune/protocol.h"

namespace ingot::worker {
namespace {

std::atomic<bool> device_is_idle = false;
std::atomic<bool> is_asked_to_end = false;

/// By the signal, so that the tuner sees why.
void end_if_asked() {
  if (!is_asked_to_end || !device_is_idle) return;
  signal(SIGTERM, SIG_DFL);
  raise(SIGTERM);
}

void on_termination(int /*signal*/) {
  if (!is_asked_to_end.exchange(true)) alarm(termination_grace.count());
  end_if_asked();
}

}  // namespace

void defer_termination() {
  signal(SIGTERM, on_termination);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
}

DeviceIdle::DeviceIdle(Queue& queue) {
  queue.synchronize();
  device_is_idle = true;
  end_if_asked();
}

DeviceIdle::~DeviceIdle() {
  end_if_asked();
  device_is_idle = false;
}

void allow_termination(Queue& queue) {
  const DeviceIdle idle(queue);
}

}  // namespace ingot::worker
