#include "backends/cuda/device/stream_queue.h"

#include <algorithm>

#include "backends/cuda/generate/recipe.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

/// Captures a stream until `finish`. A capture that was broken must still be ended, so the destructor does that.
class Capture {
 public:
  Capture(const CudaContext& context, CUstream stream) : context_(context), stream_(stream) {
    check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a graph capture");
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    CUgraph graph = nullptr;
    if (stream_ != nullptr && driver().cuStreamEndCapture(stream_, &graph) == CUDA_SUCCESS) {
      driver().cuGraphDestroy(graph);
    }
  }

  Owned<CUgraph> finish() {
    CUgraph graph = nullptr;
    check(driver().cuStreamEndCapture(std::exchange(stream_, nullptr), &graph), "end a graph capture");
    return {context_, graph, driver().cuGraphDestroy};
  }

 private:
  CudaContext context_;
  CUstream stream_;
};

int count_kernels(CUgraph graph) {
  size_t count = 0;
  check(driver().cuGraphGetNodes(graph, nullptr, &count), "read a graph");
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) check(driver().cuGraphGetNodes(graph, nodes.data(), &count), "read a graph");
  int kernels = 0;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    check(driver().cuGraphNodeGetType(node, &type), "read a graph");
    kernels += type == CU_GRAPH_NODE_TYPE_KERNEL ? 1 : 0;
  }
  return kernels;
}

class CudaGraph final : public CapturedGraph {
 public:
  CudaGraph(const StreamQueue& queue, CUgraph graph) : queue_(queue), kernel_count_(count_kernels(graph)) {
    CUgraphExec executable = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
    executable_ = {queue.gpu().context(), executable, driver().cuGraphExecDestroy};
  }

  void replay() override { check(driver().cuGraphLaunch(executable_.get(), queue_.stream()), "launch a graph"); }
  int kernel_count() const override { return kernel_count_; }

 private:
  const StreamQueue& queue_;
  int kernel_count_;
  Owned<CUgraphExec> executable_;
};

/// Sets a variable until the end of the scope.
template <typename T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

}  // namespace

StreamQueue::StreamQueue(Gpu& gpu)
    : gpu_(gpu),
      context_(gpu.context()),
      own_stream_(create_stream(context_)),
      last_work_(create_event(context_, CU_EVENT_DISABLE_TIMING)),
      timer_start_(create_event(context_, CU_EVENT_DEFAULT)),
      timer_end_(create_event(context_, CU_EVENT_DEFAULT)) {
  // Host memory, so that reading it after a run needs no copy.
  void* words = nullptr;
  check(driver().cuMemHostAlloc(&words, FaultSlot::words * sizeof(int32_t), CU_MEMHOSTALLOC_DEVICEMAP),
        "allocate pinned memory");
  fault_memory_ = {context_, words, driver().cuMemFreeHost};
  std::fill_n(static_cast<int32_t*>(words), FaultSlot::words, 0);
  check(driver().cuMemHostGetDevicePointer(&fault_address_, words, 0), "map pinned memory");
}

StreamQueue::~StreamQueue() {
  const ContextScope scope(context_, std::nothrow);
  if (scope.entered() && has_pending_work_) driver().cuEventSynchronize(last_work_.get());
}

void StreamQueue::enter(std::optional<void*> stream) {
  scope_.emplace(context_);
  try {
    stream_ = stream ? static_cast<CUstream>(*stream) : own_stream_.get();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream) check(driver().cuStreamIsCapturing(stream_, &status), "use the stream");
    caller_is_capturing_ = status != CU_STREAM_CAPTURE_STATUS_NONE;
    // Even for the same handle: it may be a per-thread stream, or a new stream at an old address.
    if (has_pending_work_ && !caller_is_capturing_) {
      check(driver().cuStreamWaitEvent(stream_, last_work_.get(), 0), "order a run after the last");
    }
  } catch (const Error&) {
    scope_.reset();
    throw;
  }
}

void StreamQueue::leave() noexcept {
  if (!caller_is_capturing_) {
    has_pending_work_ = driver().cuEventRecord(last_work_.get(), stream_) == CUDA_SUCCESS;
    // Without the event, only finishing now keeps later runs and releases behind this work.
    if (!has_pending_work_) driver().cuStreamSynchronize(stream_);
  }
  scope_.reset();
}

void StreamQueue::copy(void* to, const void* from, size_t bytes, Direction direction) {
  if (bytes == 0) return;
  switch (direction) {
    case Direction::to_device:
      refuse_while_capturing();
      check(driver().cuMemcpyHtoDAsync(device_address(to), from, bytes, stream_), "copy to the GPU");
      // Pageable memory has been read by now, but the caller's may be pinned.
      check(driver().cuStreamSynchronize(stream_), "copy to the GPU");
      break;
    case Direction::to_host:
      refuse_while_capturing();
      check(driver().cuMemcpyDtoHAsync(to, device_address(from), bytes, stream_), "copy from the GPU");
      break;
    case Direction::within_device:
      check(driver().cuMemcpyDtoDAsync(device_address(to), device_address(from), bytes, stream_), "copy on the GPU");
      break;
  }
}

std::unique_ptr<CapturedGraph> StreamQueue::capture(const std::function<void()>& launches) {
  if (caller_is_capturing_) return nullptr;
  // The caller's stream may be the legacy one, which cannot be captured.
  const Override redirect(stream_, own_stream_.get());
  try {
    Capture capture(context_, stream_);
    launches();
    return std::make_unique<CudaGraph>(*this, capture.finish().get());
  } catch (const Error&) {
    return nullptr;  // The host can break a capture at any time. A real fault will recur in plain launches.
  }
}

void StreamQueue::synchronize() {
  refuse_while_capturing();
  check(driver().cuStreamSynchronize(stream_), "finish the work on the GPU");
}

int32_t StreamQueue::wait() {
  synchronize();
  return std::exchange(*static_cast<int32_t*>(fault_memory_.get()), 0);
}

double StreamQueue::time_ms(const std::function<void()>& work) {
  refuse_while_capturing();
  check(driver().cuEventRecord(timer_start_.get(), stream_), "start a timer");
  work();
  check(driver().cuEventRecord(timer_end_.get(), stream_), "stop a timer");
  check(driver().cuEventSynchronize(timer_end_.get()), "finish the work on the GPU");
  float ms = 0;
  check(driver().cuEventElapsedTime(&ms, timer_start_.get(), timer_end_.get()), "read a timer");
  return ms;
}

void* StreamQueue::library_handle(const std::function<std::shared_ptr<void>()>& create) {
  if (!library_handle_) library_handle_ = create();
  return library_handle_.get();
}

void StreamQueue::refuse_while_capturing() const {
  if (caller_is_capturing_) {
    fail(Code::invalid_argument, Remedy{"run it outside the capture"},
         "this run must wait for the GPU, and its stream is being captured");
  }
}

}  // namespace ingot::cuda
