#pragma once

#include "plan/backend.h"

// Under MPS all clients share one context, so a worker that dies in the middle of a kernel can make the others fail.

namespace ingot::worker {

/// From now on SIGTERM, or the death of the parent, ends this process only while its GPU is idle. If that takes longer
/// than `termination_grace`, it ends all the same.
void defer_termination();

/// Waits for the queue. The process may then end at once, until the end of the scope.
class DeviceIdle {
 public:
  explicit DeviceIdle(Queue& queue);
  DeviceIdle(const DeviceIdle&) = delete;
  DeviceIdle& operator=(const DeviceIdle&) = delete;
  ~DeviceIdle();
};

/// Ends the process here, if that has been asked for.
void allow_termination(Queue& queue);

}  // namespace ingot::worker
