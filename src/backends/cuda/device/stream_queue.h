#pragma once

#include "backends/cuda/device/gpu.h"
#include "plan/backend.h"

namespace ingot::cuda {

/// A context's queue: the caller's stream or its own, with an event that orders one run after the last.
class StreamQueue final : public Queue {
 public:
  /// The GPU's context must be current.
  explicit StreamQueue(Gpu& gpu);
  ~StreamQueue() override;

  void enter(std::optional<void*> stream) override;
  void leave() noexcept override;
  void copy(void* to, const void* from, size_t bytes, Direction direction) override;
  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& launches) override;
  bool is_captured() const override { return caller_is_capturing_; }
  int32_t wait() override;
  int32_t overflow() const override { return can_read_faults() ? fault_words()[1] : 0; }
  void clear_overflow() override {
    if (can_read_faults()) fault_words()[1] = 0;
  }
  bool has_fault() const override { return can_read_faults() && fault_words()[0] != 0; }
  void synchronize() override;
  void* native_stream() const override { return stream_; }
  double time_ms(const std::function<void()>& work) override;

  Gpu& gpu() const { return gpu_; }
  /// Where work goes just now.
  CUstream stream() const { return stream_; }
  /// The device's address for the words of a `FaultSlot`.
  CUdeviceptr fault_address() const { return fault_address_; }

  /// Called for each kernel of ours. Returns its `Backwards` argument.
  bool next_direction(bool can_go_backwards) { return went_backwards_ = can_go_backwards && !went_backwards_; }

  /// A library's handle that lives as long as this queue, made by `create` on first use.
  void* library_handle(const std::function<std::shared_ptr<void>()>& create);

 private:
  void refuse_while_capturing() const;
  /// Destroying a context unmaps its pinned memory.
  bool can_read_faults() const { return context_.is_alive(); }
  volatile int32_t* fault_words() const { return static_cast<int32_t*>(fault_memory_.get()); }

  Gpu& gpu_;
  CudaContext context_;
  Owned<CUstream> own_stream_;
  Owned<CUevent> last_work_;
  Owned<CUevent> timer_start_;
  Owned<CUevent> timer_end_;
  Owned<void*> fault_memory_;
  CUdeviceptr fault_address_ = 0;
  std::shared_ptr<void> library_handle_;

  std::optional<ContextScope> scope_;
  CUstream stream_ = nullptr;
  bool caller_is_capturing_ = false;
  bool went_backwards_ = false;
  bool has_pending_work_ = false;  // `last_work_` may not have happened yet.
};

}  // namespace ingot::cuda
