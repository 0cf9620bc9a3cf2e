#include "backends/cuda/cuda_device.h"

#include "backends/cuda/driver/nvrtc.h"
#include "backends/cuda/tactics.h"
#include "base/error.h"
#include "base/shape.h"

namespace ingot::cuda {
namespace {

class CudaDevice final : public DeviceHandle {
 public:
  explicit CudaDevice(Gpu& gpu) : gpu_(gpu), target_(gpu.hardware()) {
    target_.libraries = "NVRTC " + nvrtc_info().version;
    for (const Library* library : optional_libraries()) {
      try {
        add_library(*library);
      } catch (const Error& error) {
        if (error.code() != Code::device_unavailable) throw;
      }
    }
  }

  Device id() const override { return Device::cuda(gpu_.ordinal()); }
  const Target& target() const override { return target_; }
  std::vector<std::string> warnings() const override { return warnings_; }
  size_t alignment() const override { return 16; }
  size_t cache_bytes() const override { return gpu_.cache_bytes(); }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const ContextScope scope(gpu_.context());
    return allocate_device(gpu_.context(), bytes);
  }

  std::vector<std::shared_ptr<const void>> upload(std::span<const Tensor> constants) override {
    const auto room_for = [](const Tensor& tensor) { return round_up(tensor.byte_count(), 256); };
    size_t total = 0;
    for (const Tensor& constant : constants) total += room_for(constant);

    const ContextScope scope(gpu_.context());
    const std::shared_ptr<void> block = allocate_device(gpu_.context(), total);
    const Owned<CUstream> stream = create_stream(gpu_.context());
    std::vector<std::shared_ptr<const void>> copies;
    auto* next = static_cast<std::byte*>(block.get());
    for (const Tensor& constant : constants) {
      if (constant.byte_count() > 0) {
        check(
            driver().cuMemcpyHtoDAsync(device_address(next), constant.raw_data(), constant.byte_count(), stream.get()),
            "copy weights to the GPU");
      }
      copies.emplace_back(block, next);
      next += room_for(constant);
    }
    check(driver().cuStreamSynchronize(stream.get()), "copy weights to the GPU");
    return copies;
  }

  std::unique_ptr<Queue> create_queue(int /*threads*/) override {
    const ContextScope scope(gpu_.context());
    return std::make_unique<StreamQueue>(gpu_);
  }

  std::vector<Tactic> candidates(const Step& step, const StepOptions& options) override {
    const std::unique_ptr<Queue> queue = create_queue(0);
    const QueueScope scope(*queue);
    return candidate_tactics(static_cast<StreamQueue&>(*queue), step, options, target_);
  }

  std::unique_ptr<Routine> load(const Step& step, const StepOptions& options,
                                std::span<const void* const> /*constants*/) override {
    return load_tactic(gpu_, step, options, target_);
  }

 private:
  void add_library(const Library& library) {
    const std::string version = library.info().version;
    // Starting it would take an exclusive GPU from the worker. There, the steps that it fails fall back one by one.
    if (const std::optional<Error> failure = gpu_.is_exclusive() ? std::nullopt : failure_to_start(library, gpu_)) {
      warnings_.push_back(fmt::format("{}, so it is left out; {}", failure->cause(), failure->remedy()));
    } else {
      target_.libraries += fmt::format(", {} {}", library.title, version);
    }
  }

  Gpu& gpu_;
  Target target_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::shared_ptr<DeviceHandle> open_device(int ordinal) {
  return std::make_shared<CudaDevice>(Gpu::open(ordinal));
}

}  // namespace ingot::cuda
