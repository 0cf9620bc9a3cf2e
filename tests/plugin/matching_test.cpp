// Which plugin a node or an engine gets, and plugins that are ONNX functions.

#include "plugin/helpers.h"

namespace ingot::test {
namespace {

struct SecondScale : probes::Scale {
  static constexpr int version = 2;
  void cpu(const plugin::Call& call) const {
    probes::multiply(call, call.input(0).data<float>(), call.output(0).data<float>(), 3, 10 * factor);
  }
  void cuda(const plugin::Call& call) const { cpu(call); }
};

struct ForeignScale : probes::Scale {
  static constexpr const char* domain = "other";
};

struct WiderScale : probes::Scale {
  static plugin::Types outputs(const plugin::Types& inputs) { return {{inputs[0].type, {inputs[0].shape[0] * 2}}}; }
};

Plugin scale_function(int version = 1) {
  Network body;
  const std::string x = body.add_input("x", DataType::float32, {"n"});
  const std::string scaled = body.mul(x, body.add_input("factor", DataType::float32, {}));
  body.mark_output(body.mul(scaled, body.constant(Tensor::from<float>({}, {-1}))));
  return body.to_plugin("test", "Scale", version, {{"factor", 7.0F}});
}

TEST(Matching, GoesByDomainNameAndVersion) {
  const Network model = through_onnx(around(scale_by(2)));
  EXPECT_TRUE(multiplies_by(build_untimed(model, {ForeignScale(), SecondScale(), probes::Scale()}), 2));
  EXPECT_TRUE(fails_with(Code::unsupported, "\"test.Scale\" at node", [&] { build_untimed(model, {ForeignScale()}); }));
  EXPECT_TRUE(fails_with(Code::unsupported, "in version 1 (the plugin has version 2)",
                         [&] { build_untimed(model, {SecondScale()}); }));
}

TEST(Matching, TellsTwoVersionsInOneNetworkApart) {
  Network network = around(scale_by(2));
  network.replace_node("y", SecondScale(), {"probe"});
  EXPECT_TRUE(multiplies_by(build_untimed(through_onnx(network), {probes::Scale(), SecondScale()}), -20));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "already has another", [&] { network.apply(WiderScale(), {"x"}); }));
}

TEST(Matching, NamesThePluginThatAnEngineLacks) {
  const Engine engine = build_untimed(around(scale_by(2)));
  const auto refuses = [&](const std::string& words, std::vector<Plugin> plugins) {
    return fails_with(Code::plugin, words, [&] { reloaded(engine, {.plugins = plugins}); });
  };
  EXPECT_TRUE(refuses("the engine needs plugin \"test.Scale\" (version 1); give", {}));
  EXPECT_TRUE(refuses("(version 1), not version 2", {SecondScale()}));
  EXPECT_TRUE(refuses("(version 1), not an ONNX function", {scale_function()}));
  EXPECT_TRUE(refuses("now gives float32[256], but the engine was built for float32[128]", {WiderScale()}));
}

TEST(Matching, RebuildsAGpuEngineForTheCpuWithItsPlugins) {
  const Engine engine = build_untimed(around(scale_by(2)));
  if (engine.device().kind != Device::Kind::cuda) GTEST_SKIP() << "it needs a GPU";
  EXPECT_TRUE(fails_with(Code::plugin, "test.Scale", [&] { reloaded(engine, {.device = Device::cpu()}); }));
  EXPECT_TRUE(multiplies_by(reloaded(engine, {.device = Device::cpu(), .plugins = {probes::Scale()}}), 2));
}

TEST(Matching, AnEngineIsCompiledAgainWithJustThePluginsThatItWasBuiltWith) {
  Network network;
  const std::string x = network.add_input("x", DataType::float32, {1});
  const std::string axes = network.add_input("axes", DataType::int64, {1});
  network.add_node("Unsqueeze", {network.apply(scale_function(), {x}, {{"factor", 3.0F}}), axes}, {"y"});
  network.mark_output("y", DataType::float32, {"a", "b"});
  const Network with_function = through_onnx(network);
  const auto result_of = [](const Engine& engine) {
    return *engine.run({{"x", floats({1})}, {"axes", Tensor::from<int64_t>({1}, {0})}}).at("y").data<float>();
  };
  EXPECT_EQ(result_of(reloaded(build_untimed(with_function), {.plugins = {probes::Scale()}})), -3);
  const Engine overridden = build_untimed(with_function, {probes::Scale(), ForeignScale()});
  EXPECT_EQ(result_of(reloaded(overridden, {.plugins = {probes::Scale()}})), 3);
  EXPECT_TRUE(fails_with(Code::plugin, "needs plugin \"test.Scale\"", [&] { reloaded(overridden, {}); }));
}

struct GpuOnly : probes::Probe {
  static constexpr const char* name = "GpuOnly";
  static void cuda(const plugin::Call& /*call*/) {}
};

TEST(Matching, RefusesACpuBuildWithoutACpuFunction) {
  EXPECT_TRUE(fails_with(Code::plugin, "\"test.GpuOnly\" (version 1) has no CPU function",
                         [] { build(around(GpuOnly()), {.device = Device::cpu()}); }));
}

TEST(FunctionPlugin, TakesAttributesAndTravelsInsideModelsAndEngines) {
  EXPECT_TRUE(multiplies_by(reloaded(build_untimed(around(scale_function())), {}), -7));
  EXPECT_TRUE(multiplies_by(build_untimed(through_onnx(around(scale_function(), {{"factor", 3.0F}}))), -3));
  EXPECT_TRUE(multiplies_by(build_untimed(through_onnx(around(scale_by(2))), {scale_function()}), -2));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "no attribute \"facter\"",
                         [] { around(scale_function(), {{"facter", 3.0F}}); }));
}

TEST(FunctionPlugin, SavesBesideAnotherVersionOfItself) {
  Network network = around(scale_by(2));
  network.replace_node("y", scale_function(2), {"probe"});
  EXPECT_TRUE(multiplies_by(build_untimed(through_onnx(network), {probes::Scale()}), 14));
}

}  // namespace
}  // namespace ingot::test
