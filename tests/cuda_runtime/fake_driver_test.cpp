#include <thread>

#include "cuda_runtime/fixture.h"

// The other tests rely on the fake driver, so these show that it detects misuse.

namespace ingot::test {
namespace {

class FakeDriver : public FakeGpu {
 protected:
  static void expect_misuse(CUresult result, const std::string& words) {
    EXPECT_NE(result, CUDA_SUCCESS);
    EXPECT_THAT(fake_cuda::misuses(), testing::ElementsAre(testing::HasSubstr(words)));
    fake_cuda::reset();
  }
};

TEST_F(FakeDriver, SeesACallWithoutAContextAndADoubleRelease) {
  CUdeviceptr memory = 0;
  expect_misuse(cuMemAlloc(&memory, 4), "without a current context");
  const HostContext current;
  ASSERT_EQ(cuMemAlloc(&memory, 4), CUDA_SUCCESS);
  EXPECT_THAT(fake_cuda::live_resources(), testing::ElementsAre("device memory"));
  EXPECT_DEATH(*reinterpret_cast<volatile int*>(memory) = 1, "");
  cuMemFree(memory);
  expect_misuse(cuMemFree(memory), "released");
}

TEST_F(FakeDriver, SeesMemoryFreedUnderARunInFlight) {
  Context context = build(classifier(), untimed_on(Device::cuda())).create_context();
  context.bind("x", DeviceTensor(classifier_input(1)).view());
  context.enqueue();
  EXPECT_THROW(context.wait(), Error);
  EXPECT_THAT(fake_cuda::misuses(), testing::ElementsAre(testing::HasSubstr("freed")));
  fake_cuda::reset();
}

TEST_F(FakeDriver, HoldsCapturesToTheirRules) {
  const auto stream = host_stream();
  const HostContext current;
  const auto breaks_capture = [&](const std::string& words, const std::function<CUresult()>& offence) {
    cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    expect_misuse(offence(), words);
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream.get(), &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  };
  breaks_capture("a wait for a stream", [&] { return cuStreamSynchronize(stream.get()); });
  breaks_capture("legacy stream", [] { return cuStreamSynchronize(nullptr); });
  breaks_capture("unsafe call", [] {
    CUresult result = CUDA_SUCCESS;
    std::thread([&] {
      const HostContext other;
      CUdeviceptr memory = 0;
      result = cuMemAlloc(&memory, 4);
    }).join();
    return result;
  });
}

}  // namespace
}  // namespace ingot::test
