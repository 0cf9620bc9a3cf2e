#pragma once

#include <sys/types.h>

#include <string>

#include "tune/protocol.h"

namespace ingot {

/// Where `ingot-worker` is installed; empty if it is not.
std::string worker_path();

/// A running worker. It works whatever the host does with SIGCHLD and SIGPIPE, and ends with this object or with the
/// thread that made it. What the worker prints goes to the file that INGOT_WORKER_LOG names, or nowhere.
class WorkerProcess {
 public:
  /// Throws `io` if the program cannot be started.
  WorkerProcess(const std::string& program, std::optional<Device> device);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  MessageChannel& channel() { return channel_; }

  /// Ends the worker unless it has ended. Returns its wait status, if the host has left that to be had.
  std::optional<int> stop() noexcept;

 private:
  MessageChannel channel_ = MessageChannel(Descriptor());
  bool uses_gpu_;
  pid_t pid_ = 0;
};

}  // namespace ingot
