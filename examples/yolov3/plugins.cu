#include <cuda_runtime.h>

#include "plugins.h"

namespace yolo {
namespace {

constexpr int block_size = 256;

__device__ int64_t thread_position() {
  return static_cast<int64_t>(blockIdx.x) * block_size + threadIdx.x;
}

__global__ void leaky_relu(const float* x, float* y, int64_t count, float slope) {
  const int64_t at = thread_position();
  if (at < count) y[at] = x[at] < 0 ? slope * x[at] : x[at];
}

__global__ void upsample(const float* x, float* y, int64_t count, int64_t width, int factor) {
  const int64_t at = thread_position();
  if (at < count) y[at] = x[at / width / factor * (width / factor) + at % width / factor];
}

/// One thread for each element of the output, which is never empty.
template <typename... Extras>
void launch(void (*kernel)(const float*, float*, int64_t, Extras...), const Call& call, Extras... extras) {
  const int64_t count = call.output(0).element_count();
  const auto blocks = static_cast<unsigned>((count + block_size - 1) / block_size);
  kernel<<<blocks, block_size, 0, static_cast<cudaStream_t>(call.stream())>>>(
      call.input(0).data<float>(), call.output(0).data<float>(), count, extras...);
  if (const cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

void LeakyRelu::cuda(const Call& call) const {
  launch(leaky_relu, call, slope);
}

void Upsample::cuda(const Call& call) const {
  launch(upsample, call, call.output(0).size(3), factor);
}

}  // namespace yolo
