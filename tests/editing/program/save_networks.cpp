// Writes networks that were made or edited in code into the current folder, where it expects foreign.onnx.

#include <ingot/ingot.h>

#include <cmath>
#include <iostream>

namespace {

using ingot::DataType;
using ingot::Network;

/// test_saved.py has the same.
ingot::Tensor wave(const ingot::Shape& shape) {
  ingot::Tensor tensor(DataType::float32, shape);
  for (int64_t at = 0; at < tensor.element_count(); ++at) tensor.data<float>()[at] = std::cos(static_cast<float>(at));
  return tensor;
}

Network every_helper() {
  Network network;
  const std::string x = network.add_input("x", DataType::float32, {"batch", 4, 6, 6});
  const ingot::Tensor variance = ingot::Tensor::from<float>({4}, {1, 2, 3, 4});
  const std::map<std::string, std::string> layers = {
      {"conv", network.conv(x, wave({6, 2, 3, 3}), wave({6}), {{2, 1}, {1, 2}, {1, 2}}, 2)},
      {"conv_transpose", network.conv_transpose(x, wave({4, 3, 2, 2}), {}, {{2}, {}})},
      {"linear", network.linear(x, wave({5, 6}), wave({5}))},
      {"batch_norm", network.batch_norm(x, wave({4}), variance, wave({4}), variance, 0.5F)},
      {"layer_norm", network.layer_norm(x, wave({6, 6}), wave({6, 6}))},
      {"max_pool", network.max_pool(x, {2}, {{2}})},
      {"average_pool", network.average_pool(x, {2, 1}, {{1}, {1, 0, 0, 0}})},
      {"global_average_pool", network.global_average_pool(x)},
      {"resize", network.resize(x, {1, 1, 2, 3})},
      {"relu", network.relu(x)},
      {"leaky_relu", network.leaky_relu(x, 0.25F)},
      {"sigmoid", network.sigmoid(x)},
      {"gelu", network.gelu(x)},
      {"softmax", network.softmax(x, 1)},
      {"arithmetic", network.add(network.mul(x, x), network.matmul(x, network.constant(wave({6, 6}))))},
      {"movement", network.reshape(network.transpose(network.concat({x, x}, 1), {0, 2, 3, 1}), {0, 3, -1})},
      {"slice", network.slice(x, 2, -1, 0, -2)},
  };
  for (const auto& [name, value] : layers) network.mark_output(value, name);
  return network;
}

/// 3 x + 1 where the flag is set, and else x.
Network branch_with_function() {
  Network body;
  const std::string scaled =
      body.mul(body.add_input("x", DataType::float32, {2}), body.add_input("factor", DataType::float32, {}));
  body.mark_output(body.add(scaled, body.constant(wave({}))));

  Network network;
  const std::string x = network.add_input("x", DataType::float32, {2});
  const std::string flag = network.add_input("flag", DataType::boolean, {});
  Network then_branch = network.subgraph();
  then_branch.mark_output(then_branch.apply(body.to_plugin("test", "Affine", 2, {{"factor", 3.0F}}), {x}));
  Network else_branch = network.subgraph();
  else_branch.mark_output(x);
  network.mark_output(network.apply("If", {flag}, {{"then_branch", then_branch}, {"else_branch", else_branch}}), "y");
  return network;
}

/// Replaces an operator that nothing knows with nodes that are added after it, and that change the output's shape.
Network repaired() {
  Network network = Network::from_onnx("foreign.onnx");
  for (const ingot::NodeInfo& node : network.nodes()) {
    if (node.op_type != "Mystery") continue;
    const std::string shifted = network.add(node.inputs[0], network.constant(wave({})));
    network.replace_node(node.name, "Concat", {node.inputs[0], shifted}, {{"axis", 0}});
    network.mark_output(node.inputs[0]);
  }
  return network;
}

}  // namespace

int main() {
  try {
    every_helper().save("helpers.onnx");
    branch_with_function().save("branch.onnx");
    repaired().save("repaired.onnx");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
