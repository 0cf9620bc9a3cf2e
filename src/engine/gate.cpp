#include "engine/gate.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/error.h"

namespace ingot {
namespace {

using namespace std::chrono_literals;

enum class Phase { open, exiting, forked };

// The one mutable state of the library.
std::atomic<Phase> phase = Phase::open;
std::atomic<int> threads_inside = 0;
std::atomic<int> registrations = 0;
thread_local int nesting = 0;
thread_local bool is_exiting_thread = false;

/// Made in advance, since there may be no memory to describe the lack of it.
const Error* const no_memory = new Error(Code::out_of_memory, "out of host memory", {}, "free some memory");

void close_for_exit() {
  Phase expected = Phase::open;
  if (!phase.compare_exchange_strong(expected, Phase::exiting)) return;
  is_exiting_thread = true;
  const int own = nesting > 0 ? 1 : 0;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (threads_inside > own && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

void close_for_fork() {
  phase = Phase::forked;
}

/// A library that starts during a call in flight registers exit handlers that would run before ours. But `exit`
/// destroys its own thread's variables before it runs any handler, and only `exit` destroys the main thread's.
bool watch_main_thread() {
  struct Sentinel {
    ~Sentinel() { close_for_exit(); }
  };
  if (gettid() != getpid()) return false;
  thread_local const Sentinel sentinel;
  return true;
}

[[maybe_unused]] const bool was_loaded_on_main_thread = watch_main_thread();

}  // namespace

GatePass::GatePass() noexcept {
  if (nesting++ == 0) ++threads_inside;
  const Phase now = phase;
  // A call that is in flight may finish, with all that it releases on the way.
  admitted_ = now == Phase::open || (now == Phase::exiting && nesting > 1 && !is_exiting_thread);
}

GatePass::~GatePass() {
  if (--nesting == 0) --threads_inside;
}

bool is_exiting() {
  return phase == Phase::exiting;
}

void guard_exit() {
  watch_main_thread();
  // Handlers cannot be taken back, and libraries start early in a process's life.
  constexpr int most_registrations = 256;
  if (registrations >= most_registrations) return;
  if (registrations++ == 0) pthread_atfork(nullptr, nullptr, close_for_fork);
  std::atexit(close_for_exit);
}

void rethrow_as_error() {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled.
  } catch (...) {
    // An exception that this thread does not catch would abort the exit. The wait is bounded, in case the exiting
    // thread is joining this one.
    if (is_exiting() && !is_exiting_thread && nesting == 0) std::this_thread::sleep_for(20s);
    try {
      throw current_error();
    } catch (const std::bad_alloc&) {
      throw Error(*no_memory);
    }
  }
}

void refuse_call() {
  if (phase == Phase::forked) {
    fail(Code::device_unavailable, Remedy{"fork before the first build or load, or start a new program with exec"},
         "this process was forked after Ingot had started, and devices do not survive a fork");
  }
  fail(Code::shutting_down, Remedy{"finish all inference before main returns"}, "the process is exiting");
}

}  // namespace ingot
