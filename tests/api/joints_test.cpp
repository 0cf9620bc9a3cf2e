// Only timings on a real GPU choose joint steps, so nothing else runs them within a whole engine.

#include "helpers.h"

namespace ingot::test {
namespace {

constexpr int64_t side = 80;

Tensor small_random(const Shape& shape, uint64_t seed) {
  Tensor tensor = random_tensor(DataType::float32, shape, seed);
  for (int64_t at = 0; at < tensor.element_count(); ++at) tensor.data<float>()[at] /= 8;
  return tensor;
}

/// A convolution with its instance norm, and two 1x1 convolutions that may form a chain from batch 2 on.
Network joinable_layers(uint64_t seed) {
  Network network;
  network.add_input("x", DataType::float32, {"batch", 16, side + 2, side + 2});
  network.add_constant("window", small_random({32, 16, 3, 3}, seed));
  network.add_constant("scale", random_tensor(DataType::float32, {32}, seed + 1));
  network.add_constant("shift", random_tensor(DataType::float32, {32}, seed + 2));
  network.add_constant("up", small_random({128, 32, 1, 1}, seed + 3));
  network.add_constant("down", small_random({32, 128, 1, 1}, seed + 4));
  network.add_node("Conv", {"x", "window"}, {"image"});
  network.add_node("InstanceNormalization", {"image", "scale", "shift"}, {"normal"});
  network.add_node("Conv", {"normal", "up"}, {"wide"});
  network.add_node("Relu", {"wide"}, {"active"});
  network.add_node("Conv", {"active", "down"}, {"y"});
  network.mark_output("y");
  return network;
}

void expect_to_compute(const Engine& engine, const Network& network) {
  const Engine on_cpu = build(network, {.device = Device::cpu(), .time_limit = 0});
  for (const int64_t batch : {2, 1, 3}) {
    const Tensors inputs = {{"x", random_tensor(DataType::float32, {batch, 16, side + 2, side + 2}, batch)}};
    const Tensor first = engine.run(inputs).at("y");
    EXPECT_TRUE(close_to(first, on_cpu.run(inputs).at("y"), 5e-3)) << batch;
    EXPECT_TRUE(close_to(engine.run(inputs).at("y"), first, 0)) << batch;
  }
}

TEST(Joints, HoldAcrossARangeAFileAndARefit) {
  BuildOptions options = example::tuning_options();
  if (options.device->kind != Device::Kind::cuda) GTEST_SKIP() << "it needs INGOT_DEVICE=cuda";
  options.precision = Precision::fp16;
  const auto with_batch = [](int64_t batch) { return Shape{batch, 16, side + 2, side + 2}; };
  options.shapes["x"] = {with_batch(1), with_batch(2), with_batch(3)};
  const std::vector<std::byte> bytes = build(joinable_layers(1), options).to_bytes();
  const Engine engine = Engine::from_bytes(bytes.data(), bytes.size(), {.device = options.device});
  expect_to_compute(engine, joinable_layers(1));
  expect_to_compute(engine.refit(joinable_layers(11)), joinable_layers(11));
}

}  // namespace
}  // namespace ingot::test
