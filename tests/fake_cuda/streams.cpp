// Streams, events, capture and graphs.

#include <algorithm>
#include <utility>

#include "fake_cuda/state.h"

using namespace ingot::fake_cuda;

namespace {

struct Event : Resource {
  bool has_timing = true;
  bool is_captured = false;
  Stream* stream = nullptr;  // Null until it is recorded.
  int64_t ticket = 0;
  double time_ms = 0;
};

struct Graph : Resource {
  std::vector<Operation> operations;
};

struct Executable : Resource {
  std::vector<Operation> operations;
};

void run_operation(const Operation& operation) {
  if (state().is_lost) return;
  try {
    operation.run();
  } catch (const Refusal&) {
    state().is_lost = true;
  }
}

void run_until(Stream& stream, int64_t ticket) {
  while (stream.completed < ticket) {
    const Operation operation = std::move(stream.pending.front());
    stream.pending.pop_front();
    ++stream.completed;
    run_operation(operation);
  }
}

void wait_for(Stream& stream, int64_t ticket) {
  while (stream.completed < ticket) {
    const bool is_kernel = stream.pending.front().is_kernel;
    with_device_memory([&] { run_until(stream, stream.completed + 1); });
    if (is_kernel) let_other_threads_in();
  }
  if (state().is_lost) throw Refusal{CUDA_ERROR_ILLEGAL_ADDRESS};
}

void forbid_in_capture(Stream& stream, const std::string& what,
                       CUresult result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
  if (stream.capture) stream.capture->is_broken = true;
  require(!stream.capture, what + " during a capture", result);
}

}  // namespace

Stream& ingot::fake_cuda::find_stream(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    auto& stream = find<Stream>(handle);
    require(stream.context == current_context(), "a stream of another context", CUDA_ERROR_INVALID_HANDLE);
    return stream;
  }
  for (Stream* other : state().capturing) {
    if (other->is_blocking) forbid_in_capture(*other, "use of the legacy stream", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  return state().legacy_streams[current_context()];
}

void ingot::fake_cuda::submit(Stream& stream, Operation operation) {
  if (!stream.capture) {
    if (Stream& legacy = state().legacy_streams[current_context()]; stream.is_blocking && &stream != &legacy) {
      stream.pending.push_back({[&legacy, ticket = legacy.issued()] { run_until(legacy, ticket); }});
    }
    stream.pending.push_back(std::move(operation));
    return;
  }
  if (stream.capture->is_broken) throw Refusal{CUDA_ERROR_STREAM_CAPTURE_INVALIDATED};
  stream.capture->operations.push_back(std::move(operation));
}

void ingot::fake_cuda::synchronize(Stream& stream) {
  forbid_in_capture(stream, "a wait for a stream");
  require_no_capture();
  wait_for(stream, stream.issued());
}

void ingot::fake_cuda::require_no_capture() {
  const CUstreamCaptureMode mine = this_thread().capture_mode;
  for (Stream* stream : state().capturing) {
    const Capture& capture = *stream->capture;
    const bool is_banned =
        capture.thread == std::this_thread::get_id()
            ? mine != CU_STREAM_CAPTURE_MODE_RELAXED && capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED
            : mine == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (is_banned) forbid_in_capture(*stream, "an unsafe call");
  }
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return call(__func__, allocates, [&] {
    auto& stream = create<Stream>("stream");
    stream.is_blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
    *handle = reinterpret_cast<CUstream>(&stream);
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return call(__func__, always_acts, [&] {
    auto& stream = find<Stream>(handle);
    forbid_in_capture(stream, "a stream is destroyed");
    stream.is_live = false;
    wait_for(stream, stream.issued());
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call(__func__, always_acts, [&] { synchronize(find_stream(stream)); });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent awaited, unsigned /*flags*/) {
  return call(__func__, 0, [&] {
    Stream& stream = find_stream(handle);
    const auto& event = find<Event>(awaited);
    require(!event.is_captured, "a capture forks, which the fake cannot follow");
    if (event.stream == nullptr) return;
    forbid_in_capture(stream, "a wait for outside work", CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    submit(stream, {[other = event.stream, ticket = event.ticket] { run_until(*other, ticket); }});
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return call(__func__, 0, [&] { submit(find_stream(stream), {[=] { function(argument); }}); });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call(__func__, 0, [&] {
    const std::optional<Capture>& capture = find_stream(handle).capture;
    *status = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->is_broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call(__func__, 0, [&] {
    auto& stream = find<Stream>(handle);
    require(!stream.capture, "a capture begins twice", CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = {mode, std::this_thread::get_id(), state().breaks_captures};
    state().capturing.push_back(&stream);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* result) {
  *result = nullptr;
  const std::lock_guard lock(state().mutex);
  std::optional<Capture> capture;
  const CUresult ended = call(__func__, always_acts, [&] {
    auto& stream = find<Stream>(handle);
    require(stream.capture.has_value(), "a capture ends that never began", CUDA_ERROR_ILLEGAL_STATE);
    require(
        stream.capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || stream.capture->thread == std::this_thread::get_id(),
        "a capture ends on another thread", CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    capture = std::exchange(stream.capture, {});
    std::erase(state().capturing, &stream);
    if (capture->is_broken) throw Refusal{CUDA_ERROR_STREAM_CAPTURE_INVALIDATED};
  });
  if (ended != CUDA_SUCCESS) return ended;
  auto& graph = create<Graph>("graph");
  graph.operations = std::move(capture->operations);
  *result = reinterpret_cast<CUgraph>(&graph);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return call(__func__, allocates, [&] {
    auto& event = create<Event>("event");
    event.has_timing = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *handle = reinterpret_cast<CUevent>(&event);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return call(__func__, always_acts, [&] { find<Event>(event).is_live = false; });
}

CUresult cuEventRecord(CUevent handle, CUstream recorded) {
  return call(__func__, 0, [&] {
    auto& event = find<Event>(handle);
    Stream& stream = find_stream(recorded);
    event.is_captured = stream.capture.has_value();
    if (event.is_captured) return;
    submit(stream, {[&event] { event.time_ms = state().clock_ms; }});
    event.stream = &stream;
    event.ticket = stream.issued();
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, always_acts, [&] {
    const auto& event = find<Event>(handle);
    require(!event.is_captured, "a wait for a captured event", CUDA_ERROR_CAPTURED_EVENT);
    require_no_capture();
    if (event.stream != nullptr) wait_for(*event.stream, event.ticket);
  });
}

#undef cuEventElapsedTime
extern "C" INGOT_API CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) {
  return call(__func__, 0, [&] {
    for (const Event* event : {&find<Event>(start), &find<Event>(end)}) {
      require(event->has_timing && event->stream != nullptr, "an event has no time", CUDA_ERROR_INVALID_HANDLE);
      require(event->stream->completed >= event->ticket, "an event is timed too early", CUDA_ERROR_NOT_READY);
    }
    *ms = static_cast<float>(find<Event>(end).time_ms - find<Event>(start).time_ms);
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return call(__func__, 0, [&] {
    std::vector<Operation>& operations = find<Graph>(graph).operations;
    *count = nodes == nullptr ? operations.size() : std::min(*count, operations.size());
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = reinterpret_cast<CUgraphNode>(&operations[i]);
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return call(__func__, 0, [&] {
    *type = reinterpret_cast<const Operation*>(node)->is_kernel ? CU_GRAPH_NODE_TYPE_KERNEL : CU_GRAPH_NODE_TYPE_MEMCPY;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long /*flags*/) {
  return call(__func__, allocates, [&] {
    std::vector<Operation> operations = find<Graph>(graph).operations;
    auto& executable = create<Executable>("executable graph");
    executable.operations = std::move(operations);
    *handle = reinterpret_cast<CUgraphExec>(&executable);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return call(__func__, 0, [&] {
    Stream& stream = find_stream(handle);
    forbid_in_capture(stream, "a graph is launched");
    for (const Operation& operation : find<Executable>(executable).operations) submit(stream, operation);
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return call(__func__, always_acts, [&] {
    auto& graph = find<Graph>(handle);
    graph.operations.clear();
    graph.is_live = false;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return call(__func__, always_acts, [&] {
    auto& executable = find<Executable>(handle);
    executable.operations.clear();
    executable.is_live = false;
  });
}
