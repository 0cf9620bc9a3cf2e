#include <cstring>

#include "backends/cuda/driver/resources.h"
#include "compat/trtexec/inference_stream.h"

namespace ingot::exec {
namespace {

using cuda::check;
using cuda::ContextScope;
using cuda::driver;
using cuda::Owned;

cuda::CudaContext primary_context(int ordinal) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the GPU");
  return cuda::CudaContext::retain_primary(device);
}

double ms_between(const Owned<CUevent>& start, const Owned<CUevent>& end) {
  float ms = 0;
  check(driver().cuEventElapsedTime(&ms, start.get(), end.get()), "read a timer");
  return ms;
}

/// A tensor in pinned host memory and on the device.
struct MirroredBuffer {
  MirroredBuffer(const cuda::CudaContext& context, std::string name, const Tensor& tensor, Device device)
      : name(std::move(name)),
        bytes(tensor.byte_count()),
        memory(cuda::allocate_device(context, std::max<size_t>(bytes, 1))),
        view{memory.get(), tensor.type(), tensor.shape(), device} {
    void* address = nullptr;
    check(driver().cuMemHostAlloc(&address, std::max<size_t>(bytes, 1), 0), "allocate pinned memory");
    host = {context, address, driver().cuMemFreeHost};
    if (bytes > 0) std::memcpy(address, tensor.raw_data(), bytes);
  }

  std::string name;
  size_t bytes;
  std::shared_ptr<void> memory;
  TensorView view;
  Owned<void*> host;
};

/// The stream and buffers of one run in flight. Two alternate, so that one's copies overlap the other's kernels.
struct InFlightRun {
  enum Event { upload_start, upload_end, compute_start, compute_end, download_end, event_count };

  InFlightRun(const cuda::CudaContext& context, const InferenceSetup& setup) : stream(cuda::create_stream(context)) {
    for (Owned<CUevent>& event : events) event = cuda::create_event(context, CU_EVENT_DEFAULT);
    for (const auto& [name, tensor] : setup.inputs) inputs.emplace_back(context, name, tensor, setup.engine.device());
    for (const auto& [name, tensor] : setup.outputs) {
      if (!setup.inputs.contains(name)) outputs.emplace_back(context, name, tensor, setup.engine.device());
    }
  }

  void record(Event which) const {
    check(driver().cuEventRecord(events[which].get(), stream.get()), "record an event");
  }
  void wait_for(const InFlightRun& other, Event which) const {
    if (other.enqueue) check(driver().cuStreamWaitEvent(stream.get(), other.events[which].get(), 0), "order two runs");
  }
  void upload() const {
    for (const MirroredBuffer& input : inputs) {
      if (input.bytes == 0) continue;
      check(driver().cuMemcpyHtoDAsync(cuda::device_address(input.view.data), input.host.get(), input.bytes,
                                       stream.get()),
            "copy to the GPU");
    }
  }
  void download() const {
    for (const MirroredBuffer& output : outputs) {
      if (output.bytes == 0) continue;
      check(driver().cuMemcpyDtoHAsync(output.host.get(), cuda::device_address(output.view.data), output.bytes,
                                       stream.get()),
            "copy from the GPU");
    }
  }

  Owned<CUstream> stream;
  std::array<Owned<CUevent>, event_count> events;
  std::vector<MirroredBuffer> inputs;
  std::vector<MirroredBuffer> outputs;
  std::optional<Interval> enqueue;  ///< Set while its run is in flight.
};

class CudaStream final : public InferenceStream {
 public:
  explicit CudaStream(const InferenceSetup& setup)
      : setup_(setup), gpu_(primary_context(setup.engine.device().ordinal)), context_(setup.engine.create_context()) {
    const ContextScope scope(gpu_);
    for (int count = 0; count < 2; ++count) {
      const InFlightRun& slot = slots_.emplace_back(gpu_, setup);
      slot.upload();
      // The second run on the same memory captures a CUDA graph, which must not be timed even with no warm-up.
      for (int run = 0; run < 2; ++run) enqueue(slot);
    }
    context_.wait();
    origin_ = cuda::create_event(gpu_, CU_EVENT_DEFAULT);
    origin_ms_ = setup.clock.ms();
    check(driver().cuEventRecord(origin_.get(), slots_[0].stream.get()), "start a timer");
    check(driver().cuEventSynchronize(origin_.get()), "start a timer");
  }

  void start(std::vector<Query>& queries) override {
    const ContextScope scope(gpu_);
    std::swap(slots_[0], slots_[1]);
    InFlightRun& slot = slots_[0];
    collect(slot, queries);
    if (!setup_.timing.overlaps_transfers) slot.wait_for(slots_[1], InFlightRun::download_end);
    if (setup_.timing.transfers) {
      slot.wait_for(slots_[1], InFlightRun::upload_end);
      slot.record(InFlightRun::upload_start);
      slot.upload();
      slot.record(InFlightRun::upload_end);
    }
    slot.wait_for(slots_[1], InFlightRun::compute_end);
    slot.record(InFlightRun::compute_start);
    const double before = setup_.clock.ms();
    enqueue(slot);
    slot.enqueue = {before, setup_.clock.ms()};
    slot.record(InFlightRun::compute_end);
    if (setup_.timing.transfers) slot.download();
    slot.record(InFlightRun::download_end);
  }

  void finish(std::vector<Query>& queries) override {
    const ContextScope scope(gpu_);
    collect(slots_[1], queries);
    collect(slots_[0], queries);
    context_.wait();
  }

  Context& context() override { return context_; }

 private:
  void enqueue(const InFlightRun& slot) {
    for (const MirroredBuffer& input : slot.inputs) context_.bind(input.name, input.view);
    for (const MirroredBuffer& output : slot.outputs) context_.bind(output.name, output.view);
    context_.enqueue(slot.stream.get());
  }

  void collect(InFlightRun& slot, std::vector<Query>& queries) const {
    if (!slot.enqueue) return;
    check(driver().cuEventSynchronize(slot.events[InFlightRun::download_end].get()), "finish the work on the GPU");
    // CUDA reports float milliseconds, so for precision only one interval is measured from the origin.
    const Owned<CUevent>& start = slot.events[InFlightRun::compute_start];
    const double start_ms = origin_ms_ + ms_between(origin_, start);
    const Interval compute = {start_ms, start_ms + ms_between(start, slot.events[InFlightRun::compute_end])};
    Query query = {*slot.enqueue, {start_ms, start_ms}, compute, {compute.end, compute.end}};
    if (setup_.timing.transfers) {
      query.to_device.start -= ms_between(slot.events[InFlightRun::upload_start], start);
      query.to_device.end -= ms_between(slot.events[InFlightRun::upload_end], start);
      query.to_host.end += ms_between(slot.events[InFlightRun::compute_end], slot.events[InFlightRun::download_end]);
    }
    queries.push_back(query);
    slot.enqueue.reset();
  }

  const InferenceSetup& setup_;
  cuda::CudaContext gpu_;
  std::vector<InFlightRun>
      slots_;  // The one started last comes first. They outlive the context, which waits for its runs.
  Owned<CUevent> origin_;
  double origin_ms_ = 0;
  Context context_;
};

}  // namespace

std::unique_ptr<InferenceStream> make_cuda_stream(const InferenceSetup& setup) {
  return std::make_unique<CudaStream>(setup);
}

}  // namespace ingot::exec
