#include <ingot/plugin_class.h>

#include "cuda_runtime/fixture.h"

namespace ingot::test {
namespace {

template <bool is_capturable>
struct Copy {
  static constexpr const char* domain = "test";
  static constexpr const char* name = "Copy";
  static constexpr int version = 1;
  static constexpr bool capturable = is_capturable;

  std::shared_ptr<int> calls = std::make_shared<int>();

  static plugin::Types outputs(const plugin::Types& inputs) { return inputs; }
  void cuda(const plugin::Call& call) const {
    ++*calls;
    const auto address = [](const void* data) { return reinterpret_cast<CUdeviceptr>(data); };
    if (cuMemcpyDtoDAsync(address(call.output(0).raw_data()), address(call.input(0).raw_data()),
                          call.input(0).element_count() * sizeof(float),
                          static_cast<CUstream>(call.stream())) != CUDA_SUCCESS) {
      throw std::runtime_error("the copy failed");
    }
  }
};

struct HostCopy {
  static constexpr const char* domain = "test";
  static constexpr const char* name = "Copy";
  static constexpr int version = 1;

  static plugin::Types outputs(const plugin::Types& inputs) { return inputs; }
  static void cpu(const plugin::Call& call) {
    std::copy_n(call.input(0).data<float>(), call.input(0).element_count(), call.output(0).data<float>());
  }
};

class PluginOnGpu : public FakeGpu {
 protected:
  static constexpr int runs = 6;

  static Engine engine_with(const Plugin& plugin) {
    Network network;
    const std::string x = network.add_input("x", DataType::float32, {4});
    network.mark_output(network.apply("Neg", {network.apply(plugin, {network.apply("Neg", {x})})}), "y");
    return build(network, untimed_on(Device::cuda()));
  }

  static void run_often(const Engine& engine) {
    for (int run = 0; run < runs; ++run) {
      const Tensor x = random_tensor(DataType::float32, {4}, run);
      EXPECT_TRUE(close_to(engine.run({{"x", x}}).at("y"), x));
    }
  }
};

TEST_F(PluginOnGpu, JoinsTheOneGraphIfItIsCapturable) {
  const Copy<true> plugin;
  run_often(engine_with(plugin));
  EXPECT_EQ(*plugin.calls, 2);
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), runs - 1);
}

TEST_F(PluginOnGpu, RunsBetweenTwoGraphsIfItIsNot) {
  const Copy<false> plugin;
  run_often(engine_with(plugin));
  EXPECT_EQ(*plugin.calls, runs);
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 2 * (runs - 1));
}

TEST_F(PluginOnGpu, RunsPlainlyWhereItsCaptureBreaks) {
  fake_cuda::break_captures();
  run_often(engine_with(Copy<true>()));
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 0);
}

TEST_F(PluginOnGpu, GoesThroughTheHostWithOnlyACpuFunction) {
  run_often(engine_with(HostCopy()));
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 2 * (runs - 1));
}

}  // namespace
}  // namespace ingot::test
