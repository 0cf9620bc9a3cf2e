#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "fake_cuda/fake_cuda.h"

namespace ingot::fake_cuda {

constexpr size_t device_bytes = size_t{16} << 30;

/// What a handle points at. It outlives its release, so that a later use is seen.
struct Resource {
  virtual ~Resource() = default;

  const char* kind = "";
  CUcontext context = nullptr;
  bool is_live = true;
};

struct Operation {
  std::function<void()> run;
  bool is_kernel = false;
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  bool is_broken = false;
  std::vector<Operation> operations = {};
};

struct Stream : Resource {
  bool is_blocking = true;
  std::deque<Operation> pending;
  int64_t completed = 0;
  std::optional<Capture> capture;

  int64_t issued() const { return completed + std::ssize(pending); }
};

struct Allocation : Resource {
  char* start = nullptr;
  size_t bytes = 0;
  bool is_host = false;
};

struct State {
  std::recursive_mutex mutex;
  std::atomic<int> waiting_calls = 0;
  std::map<const void*, std::unique_ptr<Resource>> resources;
  std::map<uintptr_t, Allocation*> allocations;
  std::set<const Allocation*> live_device_memory;
  std::map<CUcontext, Stream> legacy_streams;
  std::vector<Stream*> capturing;
  double clock_ms = 0;
  int64_t primary_retains = 0;

  std::map<std::string, int64_t> calls;
  int64_t kernels_run = 0;
  std::vector<std::string> misuses;
  std::optional<Failure> failure;
  int64_t failure_delay = 0;
  std::string failed_call;
  bool is_lost = false;
  bool has_shut_down = false;
  bool breaks_captures = false;
};

State& state();

struct ThreadState {
  std::array<CUcontext, 16> contexts = {};
  int depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

ThreadState& this_thread();
CUcontext current_context();
int setting(const char* variable, int otherwise);

/// Ends a call with an error.
struct Refusal {
  CUresult result;
};

/// Notes a misuse and refuses the call, unless `holds`.
void require(bool holds, const std::string& otherwise, CUresult result = CUDA_ERROR_INVALID_VALUE);

enum CallTrait {
  needs_no_context = 1,
  allocates = 2,
  always_acts = 4,  ///< Even when it reports an injected failure.
  never_fails = 8,
};

/// What every driver function does around its `work`: it locks, counts, checks the context and injects failures.
CUresult call(const char* function, int traits, const std::function<void()>& work);

/// Within `call`: lets the other threads go on for a moment, so that their kernels come between this thread's.
void let_other_threads_in();

template <typename Kind>
Kind& create(const char* kind) {
  auto resource = std::make_unique<Kind>();
  Kind& created = *resource;
  created.kind = kind;
  created.context = current_context();
  state().resources[&created] = std::move(resource);
  return created;
}

template <typename Kind>
Kind& find(const void* handle) {
  const auto found = state().resources.find(handle);
  auto* resource = found == state().resources.end() ? nullptr : dynamic_cast<Kind*>(found->second.get());
  require(resource != nullptr, "a handle is not of this driver", CUDA_ERROR_INVALID_HANDLE);
  require(resource->is_live, std::string("use of a released ") + resource->kind, CUDA_ERROR_INVALID_HANDLE);
  return *resource;
}

// streams.cpp

Stream& find_stream(CUstream handle);
/// Adds to the stream's work, or to its capture.
void submit(Stream& stream, Operation operation);
void synchronize(Stream& stream);
/// For calls that CUDA bans during a capture, as the capture's mode and this thread's say.
void require_no_capture();

// memory.cpp

/// The allocation, live or not, in which the address lies.
const Allocation* allocation_at(uintptr_t address);
/// What destroying the context does to its memory and its other resources.
void release_all_in(CUcontext context);
/// Device memory can be touched only in `work`.
void with_device_memory(const std::function<void()>& work);

}  // namespace ingot::fake_cuda
