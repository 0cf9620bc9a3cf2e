#include "cuda_runtime/fixture.h"

namespace ingot::test {
namespace {

class Sharing : public FakeGpu {};

TEST_F(Sharing, AnEngineForManyStreamsHasOtherKernelsAndTheSameResult) {
  Network network;
  network.add_input("x", DataType::float16, {128, 128});
  network.add_constant("w", random_tensor(DataType::float16, {128, 256}, 1));
  network.add_node("MatMul", {"x", "w"}, {"y"});
  network.mark_output("y");
  const Tensor x = random_tensor(DataType::float16, {128, 128}, 2);

  const auto kernel_for = [&](int streams) {
    BuildOptions options = untimed_on(Device::cuda());
    options.streams = streams;
    const std::vector<std::byte> file = build(network, options).to_bytes();
    const Tensor y = Engine::from_bytes(file.data(), file.size()).run({{"x", x}}).at("y");
    EXPECT_TRUE(close_to(y, build(network, untimed_on(Device::cpu())).run({{"x", x}}).at("y"), 2e-3));
    // The fake compiler's machine code is the source.
    const std::string text(reinterpret_cast<const char*>(file.data()), file.size());
    const size_t tiling = text.find("tile_m");
    return text.substr(tiling, text.find("splits", tiling) - tiling);
  };
  EXPECT_NE(kernel_for(1), kernel_for(64));
}

}  // namespace
}  // namespace ingot::test
