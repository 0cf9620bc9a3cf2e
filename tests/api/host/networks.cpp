#include "networks.h"

#include <cstdlib>
#include <random>

namespace example {
namespace {

using ingot::Tensor;
using Integers = std::vector<int64_t>;

Tensor noise(const ingot::Shape& shape, int seed) {
  Tensor tensor(ingot::DataType::float32, shape);
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<float> uniform(-0.5, 0.5);
  for (int64_t position = 0; position < tensor.element_count(); ++position) {
    tensor.data<float>()[position] = uniform(random);
  }
  return tensor;
}

}  // namespace

ingot::Device device() {
  const char* name = std::getenv("INGOT_DEVICE");
  return name != nullptr ? ingot::Device::parse(name) : ingot::Device::cpu();
}

ingot::BuildOptions quick_options() {
  ingot::BuildOptions options;
  options.device = device();
  options.time_limit = 0;
  if (std::getenv("INGOT_TEST_HALF") != nullptr) options.precision = ingot::Precision::fp16;
  if (const char* glob = std::getenv("INGOT_TEST_EXCLUDE")) options.exclude_tactics = {glob};
  return options;
}

ingot::BuildOptions tuning_options() {
  ingot::BuildOptions options = quick_options();
  options.time_limit.reset();
  options.timing_cache = "";
  return options;
}

ingot::Network dense_layer() {
  ingot::Network network;
  network.add_input("x", ingot::DataType::float32, {"batch", 2});
  network.add_constant("weights", Tensor::from<float>({2, 3}, {1, 2, 3, 4, 5, 6}));
  network.add_constant("bias", Tensor::from<float>({3}, {0, -10, 0}));
  network.add_node("Gemm", {"x", "weights", "bias"}, {"sums"});
  network.add_node("Relu", {"sums"}, {"y"});
  network.mark_output("y");
  return network;
}

ingot::Network tiny_transformer() {
  ingot::Network network;
  int seed = 0;
  network.add_input("image", ingot::DataType::float32, {"batch", 3, "height", 8});
  network.add_constant("filters", noise({32, 3, 3, 3}, ++seed));
  network.add_node("Conv", {"image", "filters"}, {"features"}, {{"pads", Integers{1, 1, 1, 1}}});
  network.add_node("Relu", {"features"}, {"active"});
  network.add_node("Transpose", {"active"}, {"pixels"}, {{"perm", Integers{0, 2, 3, 1}}});
  network.add_constant("token_shape", Tensor::from<int64_t>({3}, {0, -1, 32}));
  network.add_node("Reshape", {"pixels", "token_shape"}, {"tokens"});
  network.add_constant("head_shape", Tensor::from<int64_t>({4}, {0, 0, 2, 16}));
  for (const std::string part : {"q", "k", "v"}) {
    network.add_constant(part + "_weights", noise({32, 32}, ++seed));
    network.add_node("MatMul", {"tokens", part + "_weights"}, {part + "_flat"});
    network.add_node("Reshape", {part + "_flat", "head_shape"}, {part + "_heads"});
    const Integers order = part == "k" ? Integers{0, 2, 3, 1} : Integers{0, 2, 1, 3};
    network.add_node("Transpose", {part + "_heads"}, {part}, {{"perm", order}});
  }
  network.add_node("MatMul", {"q", "k"}, {"scores"});
  network.add_node("Softmax", {"scores"}, {"shares"});
  network.add_node("MatMul", {"shares", "v"}, {"mixed"});
  network.add_node("Transpose", {"mixed"}, {"by_token"}, {{"perm", Integers{0, 2, 1, 3}}});
  network.add_node("Reshape", {"by_token", "token_shape"}, {"joined"});
  network.add_node("Add", {"joined", "tokens"}, {"residual"});
  network.add_constant("gain", noise({32}, ++seed));
  network.add_node("LayerNormalization", {"residual", "gain"}, {"y"});
  network.mark_output("y");
  return network;
}

Tensors tiny_image(int seed) {
  return {{"image", noise({1 + seed % 2, 3, 1 + seed % 3, 8}, seed)}};
}

}  // namespace example
