#include "cuda_runtime/fixture.h"

#include <cmath>
#include <cstdlib>

namespace ingot::test {
namespace {

constexpr int64_t features = 8;

Tensor classifier_weights() {
  return random_tensor(DataType::float32, {features, features}, 100);
}

Tensor classifier_bias() {
  return random_tensor(DataType::float32, {features}, 101);
}

}  // namespace

void FakeGpu::SetUpTestSuite() {
  setenv("INGOT_CUDA_LIBRARY_PATH", INGOT_FAKES, 1);
  setenv("INGOT_CUDA_DISABLE", "cudnn,cublaslt", 1);
  setenv("FAKE_CUDA_DEVICES", "2", 1);
}

void FakeGpu::expect_clean_driver() {
  EXPECT_THAT(fake_cuda::live_resources(), testing::IsEmpty());
  EXPECT_THAT(fake_cuda::misuses(), testing::IsEmpty());
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(current, nullptr);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

Network classifier() {
  Network network;
  network.add_input("x", DataType::float32, {"n", features});
  network.add_constant("w", classifier_weights());
  network.add_constant("b", classifier_bias());
  network.add_node("Gemm", {"x", "w", "b"}, {"sum"});
  network.add_node("Relu", {"sum"}, {"score"});
  network.add_node("Softmax", {"score"}, {"y"});
  network.mark_output("y");
  return network;
}

Tensor classify(const Tensor& x) {
  const Tensor weights = classifier_weights();
  const Tensor bias = classifier_bias();
  Tensor y(DataType::float32, x.shape());
  for (int64_t row = 0; row < x.shape()[0]; ++row) {
    float* scores = y.data<float>() + row * features;
    float total = 0;
    for (int64_t n = 0; n < features; ++n) {
      float sum = bias.data<float>()[n];
      for (int64_t k = 0; k < features; ++k)
        sum += x.data<float>()[row * features + k] * weights.data<float>()[k * features + n];
      scores[n] = std::exp(std::max(sum, 0.0F));
      total += scores[n];
    }
    for (int64_t n = 0; n < features; ++n) scores[n] /= total;
  }
  return y;
}

Tensor classifier_input(int64_t rows, uint64_t seed) {
  return random_tensor(DataType::float32, {rows, features}, seed);
}

BuildOptions untimed_on(Device device) {
  return {.device = device, .time_limit = 0, .timing_cache = ""};
}

HostContext::HostContext(int ordinal) {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, ordinal);
  cuCtxPushCurrent(context);
}

HostContext::~HostContext() {
  cuCtxPopCurrent(nullptr);
}

std::shared_ptr<CUstream_st> host_stream() {
  const HostContext current;
  CUstream stream = nullptr;
  EXPECT_EQ(cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
  return {stream, [](CUstream created) {
            const HostContext again;
            cuStreamDestroy(created);
          }};
}

DeviceTensor::DeviceTensor(const Tensor& value, int skew) {
  const HostContext current;
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, value.byte_count() + skew), CUDA_SUCCESS);
  memory_.reset(reinterpret_cast<void*>(address), [address](void*) {
    const HostContext again;
    cuMemFree(address);
  });
  view_ = {reinterpret_cast<void*>(address + skew), value.type(), value.shape(), Device::cuda()};
  cuMemcpyHtoDAsync(address + skew, value.raw_data(), value.byte_count(), nullptr);
  cuStreamSynchronize(nullptr);
}

Tensor DeviceTensor::read(CUstream stream) const {
  const HostContext current;
  Tensor value(view_.type, view_.shape);
  EXPECT_EQ(cuMemcpyDtoHAsync(value.raw_data(), reinterpret_cast<CUdeviceptr>(view_.data), value.byte_count(), stream),
            CUDA_SUCCESS);
  return value;
}

}  // namespace ingot::test
