#pragma once

#include <NvInfer.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#define REQUIRE(condition) require(static_cast<bool>(condition), #condition, __LINE__)
#define CUDA(call) require((call) == cudaSuccess, #call, __LINE__)

inline void require(bool holds, const char* what, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s does not hold\n", line, what);
  std::exit(1);
}

class Logger : public nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) std::fprintf(stderr, "%s\n", message);
  }
};

inline std::vector<char> readFile(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
}

inline size_t volume(const nvinfer1::Dims& dims) {
  size_t count = 1;
  for (int axis = 0; axis < dims.nbDims; ++axis) count *= dims.d[axis];
  return count;
}

/// Floats on the device.
class Buffer {
 public:
  explicit Buffer(size_t count) { CUDA(cudaMalloc(&data_, count * sizeof(float))); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { cudaFree(data_); }

  void* data() const { return data_; }
  void upload(const std::vector<float>& values, cudaStream_t stream = nullptr) {
    CUDA(cudaMemcpyAsync(data_, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice, stream));
  }
  std::vector<float> download(size_t count, cudaStream_t stream = nullptr) const {
    std::vector<float> values(count);
    CUDA(cudaMemcpyAsync(values.data(), data_, count * sizeof(float), cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));
    return values;
  }

 private:
  void* data_ = nullptr;
};

/// Values from -1 to 1 that differ with the seed.
inline std::vector<float> makeValues(size_t count, int seed) {
  std::vector<float> values(count);
  for (size_t at = 0; at < count; ++at)
    values[at] = std::sin(static_cast<float>(at % 1009 + 7 * static_cast<size_t>(seed)));
  return values;
}

/// The programs' model is y [batch, 16] = x [batch, 32] * weights, which is wide enough to be worth quantising.
constexpr int inputWidth = 32;
constexpr int outputWidth = 16;

inline float weightAt(int row, int column) {
  return static_cast<float>((row + 2 * column) % 5 - 2) / 8;
}

/// The largest difference between `y` and what the model makes of `x`.
inline float errorOf(const std::vector<float>& y, const std::vector<float>& x) {
  REQUIRE(y.size() * inputWidth == x.size() * outputWidth);
  float largest = 0;
  for (size_t at = 0; at < y.size(); ++at) {
    float sum = 0;
    for (int row = 0; row < inputWidth; ++row) {
      sum += x[at / outputWidth * inputWidth + row] * weightAt(row, static_cast<int>(at % outputWidth));
    }
    REQUIRE(std::isfinite(y[at]));
    largest = std::max(largest, std::abs(y[at] - sum));
  }
  return largest;
}
