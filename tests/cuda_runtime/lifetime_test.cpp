#include <algorithm>
#include <set>
#include <thread>

#include "cuda_runtime/fixture.h"

namespace ingot::test {
namespace {

using fake_cuda::Failure;

class Lifetimes : public FakeGpu {
 protected:
  // Loads the engine and runs it often enough to capture a graph, at a size and then at a larger one.
  static void live_once(const std::vector<std::byte>& bytes) {
    const Engine engine = Engine::from_bytes(bytes.data(), bytes.size());
    for (const int64_t rows : {2, 2, 2, 40}) {
      const Tensor x = classifier_input(rows);
      EXPECT_TRUE(close_to(engine.run({{"x", x}}).at("y"), classify(x)));
    }
  }

  // Fails each driver call of that sequence in turn, and returns the functions at which the failure was thrown.
  static std::set<std::string> fail_each_call(Failure failure, Error::Code code) {
    const std::vector<std::byte> bytes = build(classifier(), untimed_on(Device::cuda())).to_bytes();
    std::set<std::string> thrown;
    for (int64_t delay = 0;; ++delay) {
      fake_cuda::reset();
      fake_cuda::inject(failure, delay);
      try {
        live_once(bytes);
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), code) << error.what();
        thrown.insert(fake_cuda::failed_call());
      }
      const std::string function = fake_cuda::failed_call();
      if (function.empty()) break;
      SCOPED_TRACE(function + ", call " + std::to_string(delay));
      expect_clean_driver();
      if (HasFailure()) break;
    }
    fake_cuda::reset();
    live_once(bytes);
    return thrown;
  }
};

TEST_F(Lifetimes, NoOrderOfDestructionIsWrongEvenWithRunsInFlight) {
  const Tensor input = classifier_input(3);
  const DeviceTensor x(input);
  std::array order = {0, 1, 2, 3};
  do {
    const DeviceTensor outputs[] = {DeviceTensor(input), DeviceTensor(input)};
    std::array<std::shared_ptr<void>, 4> owners;
    {
      const auto stream = host_stream();
      const auto engine = std::make_shared<Engine>(build(classifier(), untimed_on(Device::cuda())));
      for (const int number : {0, 1}) {
        const auto context = std::make_shared<Context>(engine->create_context());
        context->bind("x", x.view());
        context->bind("y", outputs[number].view());
        for (int count = 0; count < 3; ++count) number == 0 ? context->enqueue(stream.get()) : context->enqueue();
        owners[number] = context;
      }
      owners[2] = engine;
      owners[3] = stream;
    }
    for (const int next : order) std::thread([&] { owners[next].reset(); }).join();
    for (const DeviceTensor& y : outputs) EXPECT_TRUE(close_to(y.read(), classify(input)));
    EXPECT_EQ(fake_cuda::live_resources().size(), 3) << "only the test's tensors are left";
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Lifetimes, EachAllocationMayFail) {
  EXPECT_THAT(fail_each_call(Failure::allocation, Error::Code::out_of_memory),
              testing::UnorderedElementsAre("cuMemAlloc", "cuMemHostAlloc", "cuStreamCreate", "cuEventCreate",
                                            "cuModuleLoadData"));
}

TEST_F(Lifetimes, EachCallMayFail) {
  const std::set<std::string> thrown = fail_each_call(Failure::once, Error::Code::device_failure);
  EXPECT_THAT(thrown, testing::IsSupersetOf({"cuLaunchKernelEx", "cuGraphLaunch", "cuStreamSynchronize"}));
  EXPECT_FALSE(thrown.contains("cuStreamEndCapture")) << "a failed capture is no error";
}

TEST_F(Lifetimes, TheDeviceMayBeLostAtEachCall) {
  EXPECT_THAT(fail_each_call(Failure::lose_device, Error::Code::device_failure), testing::Contains("cuGraphLaunch"));
}

TEST_F(Lifetimes, AContextGoesOnAfterAnyCallOfARunFails) {
  const Engine engine = build(classifier(), untimed_on(Device::cuda()));
  const Tensor x = classifier_input(2);
  Tensor y(DataType::float32, x.shape());
  for (int64_t delay = 0; delay == 0 || !fake_cuda::failed_call().empty(); ++delay) {
    Context context = engine.create_context();
    context.bind("x", {const_cast<float*>(x.data<float>()), x.type(), x.shape()});
    context.bind("y", TensorView::of(y));
    fake_cuda::inject(Failure::once, delay);
    int errors = 0;
    for (int count = 0; count < 4; ++count) {
      std::fill_n(y.data<float>(), y.element_count(), 0);
      try {
        context.enqueue();
        context.wait();
        EXPECT_TRUE(close_to(y, classify(x))) << fake_cuda::failed_call();
      } catch (const Error&) {
        ++errors;
      }
    }
    EXPECT_LE(errors, 1) << fake_cuda::failed_call();
  }
}

TEST_F(Lifetimes, ALostDeviceSaysToRestartAndLeavesTheCpuUsable) {
  const Engine engine = build(classifier(), untimed_on(Device::cuda()));
  const Tensor x = classifier_input(2);
  fake_cuda::inject(Failure::lose_device, 10);
  for (int count = 0; count < 2; ++count) {
    EXPECT_TRUE(fails_with(Error::Code::device_failure, "restart", [&] { engine.run({{"x", x}}); }));
  }
  const std::vector<std::byte> bytes = engine.to_bytes();
  const Engine rescued = Engine::from_bytes(bytes.data(), bytes.size(), {.device = Device::cpu()});
  EXPECT_TRUE(close_to(rescued.run({{"x", x}}).at("y"), classify(x)));
}

}  // namespace
}  // namespace ingot::test
