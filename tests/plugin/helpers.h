#pragma once

#include <gmock/gmock.h>
#include <ingot/ingot.h>

#include "base/error.h"
#include "base/io/file.h"
#include "plugin/probes/probes.h"
#include "support/tensors.h"

// The suite runs on the default device: a GPU where there is one.

namespace ingot::test {

inline Engine build_untimed(const Network& network, std::vector<Plugin> plugins = {}) {
  return build(network, {.time_limit = 0, .plugins = std::move(plugins)});
}

inline Engine reloaded(const Engine& engine, const LoadOptions& options) {
  const std::vector<std::byte> bytes = engine.to_bytes();
  return Engine::from_bytes(bytes.data(), bytes.size(), options);
}

inline Network through_onnx(const Network& network) {
  const std::vector<std::byte> bytes = network.to_bytes();
  return Network::from_bytes(bytes.data(), bytes.size());
}

inline Tensor floats(const std::vector<float>& values) {
  return Tensor::from({std::ssize(values)}, values);
}

/// y = -plugin(-x), so that kernels run on both sides of it.
inline Network around(const Plugin& plugin, const Attributes& attributes = {}) {
  Network network;
  const std::string x = network.add_input("x", DataType::float32, {"n"});
  network.add_node(plugin, {network.apply("Neg", {x})}, {"probe"}, attributes);
  network.add_node("Neg", {"probe"}, {"y"});
  network.mark_output("y");
  return network;
}

inline testing::AssertionResult multiplies_by(const Engine& engine, float factor) {
  return close_to(engine.run({{"x", floats({1, -2, 3})}}).at("y"), floats({factor, -2 * factor, 3 * factor}));
}

inline probes::Scale scale_by(float factor) {
  probes::Scale scale;
  scale.factor = factor;
  return scale;
}

inline std::string probes_path() {
  return own_folder() + "/libprobes.so";
}

}  // namespace ingot::test
