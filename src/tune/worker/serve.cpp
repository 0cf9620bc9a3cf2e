#include "tune/worker/serve.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "tune/worker/autotune.h"
#include "tune/worker/plugin_trial.h"
#include "tune/worker/termination.h"

namespace ingot::worker {
namespace {

bool was_started_by_tuner() {
  struct stat status = {};
  return fstat(worker_descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
}

void detach_from_host() {
  // Had the parent died before this, the greeting would fail, and that ends the worker too.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
#ifdef SYS_close_range
  syscall(SYS_close_range, worker_descriptor + 1, ~0U, 0);  // The host's files and sockets.
#endif
}

}  // namespace

void serve(const std::vector<std::string>& command_line, Backend& (*find_backend)(Device::Kind)) {
  if (command_line.size() != 2 || !was_started_by_tuner()) {
    std::fputs("ingot-worker times tactics for a build, which starts it by itself. Run `ingot build` instead.\n",
               stderr);
    _exit(2);
  }
  detach_from_host();
  TunerLink tuner;
  try {
    if (command_line[1] == no_device) {
      tuner.tell({WorkerReply::Kind::ready});
      try_plugin(tuner.next_request(), nullptr, tuner);
      tuner.tell_and_exit({WorkerReply::Kind::done});
    }
    const Device device = Device::parse(command_line[1]);
    Backend& backend = find_backend(device.kind);
    std::shared_ptr<DeviceHandle> opened = backend.open(device.ordinal);
    if (device.kind == Device::Kind::cuda) defer_termination();
    Harness harness(std::move(opened));
    tuner.tell({WorkerReply::Kind::ready, {}, identity_of(harness.device().target())});
    while (true) {
      const WorkerRequest request = [&] {
        const DeviceIdle idle(harness.queue());
        return tuner.next_request();
      }();
      request.plugin_library.empty() ? autotune(request, backend, harness, tuner)
                                     : try_plugin(request, &harness, tuner);
      tuner.tell({WorkerReply::Kind::done});
    }
  } catch (...) {
    tuner.tell_and_exit({WorkerReply::Kind::failed, {}, current_error().what()});
  }
}

}  // namespace ingot::worker
