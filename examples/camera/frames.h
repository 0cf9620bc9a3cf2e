#pragma once

#include <ingot/ingot.h>

#ifdef CAMERA_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

// The program's own device memory: Ingot only ever sees views of it.

#ifdef CAMERA_HAS_CUDA
constexpr bool has_cuda_runtime = true;

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}
#else
constexpr bool has_cuda_runtime = false;
#endif

/// A buffer that a camera would write into.
class Frame {
 public:
  Frame(ingot::Tensor picture, [[maybe_unused]] ingot::Device device)
      : picture_(std::move(picture)), view_(ingot::TensorView::of(picture_)) {
#ifdef CAMERA_HAS_CUDA
    if (device.kind != ingot::Device::Kind::cuda) return;
    check(cudaSetDevice(device.ordinal));
    check(cudaMalloc(&view_.data, picture_.byte_count()));
    on_device_.reset(view_.data, cudaFree);
    check(cudaMemcpy(view_.data, picture_.raw_data(), picture_.byte_count(), cudaMemcpyHostToDevice));
    check(cudaStreamSynchronize(nullptr));
    view_.device = device;
#endif
  }

  const ingot::TensorView& view() const { return view_; }

 private:
  ingot::Tensor picture_;
  ingot::TensorView view_;
  std::shared_ptr<void> on_device_;
};
