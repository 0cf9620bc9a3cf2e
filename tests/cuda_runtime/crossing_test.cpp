#include "cuda_runtime/fixture.h"

namespace ingot::test {
namespace {

using Crossing = FakeGpu;

Engine reloaded(const Engine& engine, const LoadOptions& options) {
  const std::vector<std::byte> bytes = engine.to_bytes();
  return Engine::from_bytes(bytes.data(), bytes.size(), options);
}

// Also checks whether its kernels ran on the GPU.
void expect_classifies_on(Device device, const Engine& engine) {
  const Tensor x = classifier_input(3);
  const int64_t kernels = fake_cuda::kernels_run();
  EXPECT_EQ(engine.device(), device);
  EXPECT_TRUE(close_to(engine.run({{"x", x}}).at("y"), classify(x)));
  EXPECT_EQ(fake_cuda::kernels_run() > kernels, device.kind == Device::Kind::cuda);
}

TEST_F(Crossing, AnEngineStaysOnItsKindOfDeviceUnlessAsked) {
  for (const auto& [home, away] :
       {std::pair(Device::cuda(), Device::cpu()), std::pair(Device::cpu(), Device::cuda())}) {
    const Engine built = build(classifier(), untimed_on(home));
    const Engine stayed = reloaded(built, {});
    expect_classifies_on(home, stayed);
    EXPECT_EQ(stayed.rebuild_reason(), "");

    const Engine moved = reloaded(built, {.device = away});
    expect_classifies_on(away, moved);
    EXPECT_NE(moved.rebuild_reason(), "");
    EXPECT_THROW(reloaded(built, {.device = away, .allow_rebuild = false}), Error);
  }
}

TEST_F(Crossing, APlanFitsAnEqualGpuButItsMemoryDoesNot) {
  const Engine second = reloaded(build(classifier(), untimed_on(Device::cuda())), {.device = Device::cuda(1)});
  expect_classifies_on(Device::cuda(1), second);
  EXPECT_EQ(second.rebuild_reason(), "");
  const DeviceTensor on_first(classifier_input(1));
  EXPECT_TRUE(
      fails_with(Error::Code::invalid_argument, "cuda:0", [&] { second.create_context().bind("x", on_first.view()); }));
  EXPECT_TRUE(
      fails_with(Error::Code::device_unavailable, "cuda:2", [] { build(classifier(), untimed_on(Device::cuda(2))); }));
}

TEST_F(Crossing, ABuildThatNamesNoDeviceTakesTheGpu) {
  unsetenv("INGOT_DEVICE");
  expect_classifies_on(Device::cuda(), build(classifier(), {.time_limit = 0}));
}

TEST_F(Crossing, ATunedEngineIsRight) {
  std::string warnings;
  const auto logger = [&](Severity severity, const std::string& text) {
    warnings += severity == Severity::warning ? text : "";
  };
  expect_classifies_on(Device::cuda(),
                       build(classifier(), {.device = Device::cuda(), .timing_cache = "", .logger = logger}));
  EXPECT_EQ(warnings, "");
}

}  // namespace
}  // namespace ingot::test
