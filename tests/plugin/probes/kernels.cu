#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace probes {
namespace {

__global__ void multiply_kernel(const float* from, float* to, int64_t count, float factor) {
  for (int64_t at = threadIdx.x; at < count; at += blockDim.x) to[at] = from[at] * factor;
}

void check(cudaError_t error) {
  cudaGetLastError();  // Or the next launch would find it.
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

void multiply_on_gpu(void* stream, const float* from, float* to, int64_t count, float factor) {
  multiply_kernel<<<1, 256, 0, static_cast<cudaStream_t>(stream)>>>(from, to, count, factor);
  check(cudaPeekAtLastError());
}

void multiply_through_host(void* stream, const float* from, float* to, int64_t count, float factor) {
  const auto on = static_cast<cudaStream_t>(stream);
  std::vector<float> values(count);
  check(cudaStreamSynchronize(on));
  check(cudaMemcpyAsync(values.data(), from, count * sizeof(float), cudaMemcpyDeviceToHost, on));
  check(cudaStreamSynchronize(on));
  for (float& value : values) value *= factor;
  check(cudaMemcpyAsync(to, values.data(), count * sizeof(float), cudaMemcpyHostToDevice, on));
  check(cudaStreamSynchronize(on));
}

}  // namespace probes
