#include "tune/worker_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/text.h"

namespace ingot {
namespace {

void check_spawning(int error) {
  if (error != 0) fail(Code::io, "{}", std::generic_category().message(error));
}

/// Gives the worker its socket, and nothing of the host's: no terminal, no signal settings, no Ctrl-C.
class SpawnSettings {
 public:
  SpawnSettings() {
    posix_spawn_file_actions_init(&files_);
    posix_spawnattr_init(&attributes_);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&files_);
  }

  pid_t spawn(std::string program, std::string argument, const Descriptor& socket) {
    const std::string log = environment("INGOT_WORKER_LOG");
    check_spawning(posix_spawn_file_actions_adddup2(&files_, socket.get(), worker_descriptor));
    check_spawning(posix_spawn_file_actions_addopen(&files_, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
    check_spawning(posix_spawn_file_actions_addopen(&files_, STDOUT_FILENO, log.empty() ? "/dev/null" : log.c_str(),
                                                    O_WRONLY | O_CREAT | O_APPEND, 0644));
    check_spawning(posix_spawn_file_actions_adddup2(&files_, STDOUT_FILENO, STDERR_FILENO));

    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setflags(&attributes_, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

    pid_t pid = 0;
    char* const arguments[] = {program.data(), argument.data(), nullptr};
    check_spawning(posix_spawn(&pid, program.c_str(), &files_, &attributes_, arguments, environ));
    return pid;
  }

 private:
  posix_spawn_file_actions_t files_ = {};
  posix_spawnattr_t attributes_ = {};
};

}  // namespace

std::string worker_path() {
  // This code runs in lib, or in a program in bin.
  const std::string here = own_folder();
  for (const char* folder : {"/", "/../bin/"}) {
    std::string path = here + folder + "ingot-worker";
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

WorkerProcess::WorkerProcess(const std::string& program, std::optional<Device> device)
    : uses_gpu_(device && device->kind == Device::Kind::cuda) {
  if (program.empty()) fail(Code::io, "ingot-worker is not installed beside {}", own_folder());
  int ends[2] = {};
  check_spawning(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno);
  channel_ = MessageChannel(Descriptor(ends[0]));
  const Descriptor theirs(ends[1]);
  pid_ = SpawnSettings().spawn(program, device ? to_string(*device) : no_device, theirs);
}

std::optional<int> WorkerProcess::stop() noexcept {
  const pid_t pid = std::exchange(pid_, 0);
  if (pid == 0) return std::nullopt;
  int status = 0;
  // Once the host has reaped a worker, its number may be another process's. So only a living child is killed.
  pid_t reaped = waitpid(pid, &status, WNOHANG);
  // A GPU's worker first finishes its kernel. One that is stuck in a driver may outlast even SIGKILL.
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (reaped != 0 || (signal == SIGTERM && !uses_gpu_)) continue;
    kill(pid, signal);
    const auto deadline = std::chrono::steady_clock::now() + termination_grace;
    while (reaped == 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      reaped = waitpid(pid, &status, WNOHANG);
    }
  }
  return reaped == pid ? std::optional(status) : std::nullopt;
}

}  // namespace ingot
