#include "fake_cuda/state.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/text.h"

namespace ingot::fake_cuda {
namespace {

void note_misuse(const std::string& what) {
  std::fprintf(stderr, "fake CUDA driver: %s\n", what.c_str());
  state().misuses.push_back(what);
}

void take_turn() {
  ++state().waiting_calls;
  state().mutex.lock();
  --state().waiting_calls;
}

CUresult injected_result(const std::string& function, int traits) {
  State& s = state();
  if ((traits & never_fails) != 0) return CUDA_SUCCESS;
  if (s.failure && (s.failure != Failure::allocation || (traits & allocates) != 0) && s.failure_delay-- == 0) {
    const Failure failure = *std::exchange(s.failure, {});
    s.failed_call = function;
    s.is_lost = failure == Failure::lose_device;
    if (!s.is_lost) return failure == Failure::allocation ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
  }
  return s.is_lost && (traits & needs_no_context) == 0 ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

}  // namespace

State& state() {
  static auto* const instance = new State;
  return *instance;
}

ThreadState& this_thread() {
  thread_local ThreadState instance;
  return instance;
}

CUcontext current_context() {
  return this_thread().depth == 0 ? nullptr : this_thread().contexts[this_thread().depth - 1];
}

int setting(const char* variable, int otherwise) {
  const std::string text = environment(variable);
  return text.empty() ? otherwise : std::stoi(text);
}

void require(bool holds, const std::string& otherwise, CUresult result) {
  if (holds) return;
  note_misuse(otherwise);
  throw Refusal{result};
}

CUresult call(const char* function, int traits, const std::function<void()>& work) {
  take_turn();
  const std::lock_guard lock(state().mutex, std::adopt_lock);
  const std::string name = split(function, '_').front();  // Without the version that cuda.h appends.
  if (state().has_shut_down) {
    note_misuse(name + ": driver shutting down");
    std::abort();
  }
  ++state().calls[name];
  try {
    require((traits & needs_no_context) != 0 || current_context() != nullptr, name + " without a current context",
            CUDA_ERROR_INVALID_CONTEXT);
    const CUresult result = injected_result(name, traits);
    if (result == CUDA_SUCCESS || (traits & always_acts) != 0) work();
    return result;
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

void let_other_threads_in() {
  if (state().waiting_calls == 0) return;
  state().mutex.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(50));
  take_turn();
}

int64_t calls(const std::string& function) {
  const std::lock_guard lock(state().mutex);
  int64_t total = 0;
  for (const auto& [name, count] : state().calls) total += function.empty() || name == function ? count : 0;
  return total;
}

int64_t kernels_run() {
  const std::lock_guard lock(state().mutex);
  return state().kernels_run;
}

std::vector<std::string> live_resources() {
  const std::lock_guard lock(state().mutex);
  std::vector<std::string> kinds;
  for (const auto& [handle, resource] : state().resources) {
    if (resource->is_live) kinds.emplace_back(resource->kind);
  }
  std::ranges::sort(kinds);
  return kinds;
}

std::vector<std::string> misuses() {
  const std::lock_guard lock(state().mutex);
  return state().misuses;
}

void inject(Failure failure, int64_t delay) {
  const std::lock_guard lock(state().mutex);
  state().failure = failure;
  state().failure_delay = delay;
  state().failed_call.clear();
}

std::string failed_call() {
  const std::lock_guard lock(state().mutex);
  return state().failed_call;
}

void break_captures() {
  const std::lock_guard lock(state().mutex);
  state().breaks_captures = true;
}

void reset() {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  s.calls.clear();
  s.kernels_run = 0;
  s.misuses.clear();
  s.failure.reset();
  s.failed_call.clear();
  s.is_lost = s.breaks_captures = false;
}

}  // namespace ingot::fake_cuda
