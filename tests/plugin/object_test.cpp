// Plugins that are given as objects.

#include <thread>

#include "plugin/helpers.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

TEST(Plugin, OutlivesItsObjectAndGoesWithItsLastUser) {
  auto object = std::make_unique<probes::Scale>(scale_by(3));
  const std::weak_ptr<probes::Census> copies = object->census;
  std::optional<Network> network = around(*object);
  object.reset();
  std::optional<Engine> engine = build_untimed(*network);
  network.reset();
  EXPECT_TRUE(multiplies_by(*engine, 3));
  std::optional<Context> context = engine->create_context();
  engine.reset();

  Tensor x = floats({1, 2}), y = floats({0, 0});
  context->bind("x", TensorView::of(x));
  context->bind("y", TensorView::of(y));
  context->enqueue();
  context->wait();
  EXPECT_TRUE(close_to(y, floats({3, 6})));
  EXPECT_FALSE(copies.expired());
  context.reset();
  EXPECT_TRUE(copies.expired());
}

TEST(Plugin, HasOneInstanceAndWorkspaceInEachContext) {
  constexpr int contexts = 4;
  const probes::Scale object = scale_by(2);
  const Engine engine = build(around(object), {.shapes = {{"x", {{1}, {4096}, {4096}}}}, .time_limit = 0});
  std::vector<Context> kept;
  std::vector<std::thread> threads;
  for (int number = 0; number < contexts; ++number) {
    threads.emplace_back([context = kept.emplace_back(engine.create_context({.threads = 1})), number]() mutable {
      for (int run = 0; run < 30; ++run) {
        const auto value = static_cast<float>(100 * number + run);
        Tensor x = floats(std::vector(4096 - run % 3, value)), y(DataType::float32, x.shape());
        context.bind("x", TensorView::of(x));
        context.bind("y", TensorView::of(y));
        context.enqueue();
        context.wait();
        EXPECT_TRUE(close_to(y, floats(std::vector(4096 - run % 3, 2 * value)), 0));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(object.census->instances.size(), contexts);
  EXPECT_FALSE(object.census->instances.contains(&object));
  EXPECT_EQ(object.census->workspaces.size(), contexts);
}

TEST(Plugin, KeepsEachNodesAttributesInTheEngine) {
  Network network;
  const std::string x = network.add_input("x", DataType::float32, {3});
  const std::string by_objects = network.apply(scale_by(3), {network.apply(scale_by(2), {x})});
  network.mark_output(network.apply(scale_by(100), {by_objects}, {{"factor", 5.0F}}), "y");
  EXPECT_TRUE(multiplies_by(reloaded(build_untimed(network), {.plugins = {scale_by(100)}}), 30));
}

TEST(Plugin, KeepsItsDefaultsInAnEngineThatIsCompiledLater) {
  Network network;
  network.add_input("x", DataType::float32, {3});
  network.add_input("axes", DataType::int64, {1});
  network.use_plugin(scale_by(1));
  network.add_node("Unsqueeze", {network.apply("test::Scale", {"x"}), "axes"}, {"y"});
  network.mark_output("y", DataType::float32, {"a", "b"});
  const Engine engine = build_untimed(network);
  EXPECT_TRUE(fails_with(Code::plugin, "needs plugin \"test.Scale\"", [&] { reloaded(engine, {}); }));
  const auto outputs = reloaded(engine, {.plugins = {scale_by(100)}})
                           .run({{"x", floats({1, 2, 3})}, {"axes", Tensor::from<int64_t>({1}, {0})}});
  EXPECT_TRUE(close_to(outputs.at("y"), floats({1, 2, 3}).reshaped({1, 3})));
}

struct Recorder : probes::Probe {
  static constexpr const char* name = "Recorder";

  bool flag = false;
  uint8_t small = 0;
  std::string text;
  std::vector<int64_t> integers;
  std::vector<float> reals;

  void attributes(plugin::Attributes& visit) {
    visit("flag", flag);
    visit("small", small);
    visit("text", text);
    visit("integers", integers);
    visit("reals", reals);
  }
  void cpu(const plugin::Call& /*call*/) const {
    throw std::runtime_error(testing::PrintToString(std::tuple(flag, int{small}, text, integers, reals)));
  }
};

TEST(Plugin, TakesEachKindOfAttributeAndRefusesOthers) {
  Recorder object;
  object.text = "tea";
  object.integers = {4, 5};
  const Attributes given = {{"flag", 1}, {"small", 200}, {"reals", floats({1, 2}).reshaped({2, 1})}};
  const Engine engine = reloaded(build_untimed(around(object, given)), {.plugins = {Recorder()}});
  EXPECT_TRUE(fails_with(Code::plugin, R"((true, 200, "tea", { 4, 5 }, { 1, 2 }))", [&] { multiplies_by(engine, 1); }));
  EXPECT_TRUE(fails_with(Code::plugin, "\"smal\" is not one of", [&] { around(object, {{"smal", 1}}); }));
  EXPECT_TRUE(fails_with(Code::plugin, "\"small\" is out of range", [&] { around(object, {{"small", 256}}); }));
  EXPECT_TRUE(fails_with(Code::plugin, "\"flag\" must be an integer", [&] { around(object, {{"flag", 1.0F}}); }));
}

TEST(Plugin, GivesShapesAsExpressionsAndChecksThem) {
  const auto picking = [](Dimension length) {
    Network network;
    network.add_input("x", DataType::float32, {std::move(length)});
    network.add_node(probes::Pick(), {"x", network.constant(Tensor::from<int64_t>({2}, {3, 0}))}, {"half", "picked"});
    network.mark_output("half");
    network.mark_output("picked");
    return network;
  };
  EXPECT_EQ(picking("n").info("half").shape[0].name, "n/2");
  const Engine engine = reloaded(build_untimed(picking("n")), {.plugins = {probes::Pick()}});
  EXPECT_TRUE(close_to(engine.run({{"x", floats({1, 2, 3, 4})}}).at("picked"), floats({4, 1})));
  EXPECT_TRUE(close_to(engine.run({{"x", floats({1, 2, 3, 4, 5, 6})}}).at("half"), floats({1, 2, 3})));
  const auto run_odd = [&] { engine.run({{"x", floats({1, 2, 3, 4, 5})}}); };
  EXPECT_TRUE(fails_with(Code::invalid_argument, "\"test.Pick\" (version 3): the length must be even", run_odd));
  EXPECT_TRUE(
      fails_with(Code::invalid_argument, "the length must be even (1 against 0): \"x\" is 5", [&] { picking(5); }));
}

TEST(Plugin, HasItsExceptionsTurnedIntoErrorsThatNameIt) {
  const auto with = [](const char* fault) { return around(probes::Faulty(), {{"fault", fault}}); };
  const Engine engine = build_untimed(with("throw"));
  for (int run = 0; run < 3; ++run) {
    EXPECT_THAT(
        [&] { multiplies_by(engine, 2); },
        testing::ThrowsMessage<Error>(testing::AllOf(
            HasSubstr("node \"probe\" (Faulty): plugin \"test.Faulty\" (version 1)"), HasSubstr("out of tea"))));
  }
  EXPECT_TRUE(
      fails_with(Code::plugin, "test.Faulty", [&] { multiplies_by(build_untimed(with("throw a number")), 2); }));
  EXPECT_TRUE(
      fails_with(Code::plugin, "no shape pleases it (\"neg_1\" is float32[n])", [&] { with("throw in shapes"); }));
  EXPECT_TRUE(fails_with(Code::plugin, "it gave none", [&] { with("no outputs"); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "gives an output the size -1", [&] { with("negative size"); }));
}

TEST(Plugin, IsCalledInEveryRunUnlessItIsCapturable) {
  const Engine engine = build_untimed(around(probes::Counting()));
  for (int run = 1; run <= 10; ++run) EXPECT_TRUE(multiplies_by(engine, static_cast<float>(run)));
}

TEST(Plugin, RunsEvenIfItBreaksACapture) {
  const Engine engine = build_untimed(around(probes::Waiting()));
  for (int run = 0; run < 10; ++run) EXPECT_TRUE(multiplies_by(engine, 2));
}

TEST(Plugin, IsReplayedFromACudaGraphIfItIsCapturable) {
  const probes::Scale object = scale_by(2);
  const Engine engine = build_untimed(around(object));
#ifdef WITH_CUDA
  if (engine.device().kind != Device::Kind::cuda) GTEST_SKIP() << "it needs a GPU";
  for (int run = 0; run < 20; ++run) EXPECT_TRUE(multiplies_by(engine, 2));
  EXPECT_EQ(object.census->calls, 2);
#else
  GTEST_SKIP() << "it needs nvcc";
#endif
}

TEST(Plugin, IsHeldToTheWorkspaceLimit) {
  const Engine engine = build(around(scale_by(2)), {.workspace_limit = 8, .time_limit = 0});
  EXPECT_TRUE(fails_with(Code::plugin, "test.Scale\" (version 1) needs 12 bytes", [&] { multiplies_by(engine, 2); }));
}

TEST(Plugin, KeepsItsTypesAmongHalfPrecisionLayersAndIsNeverFolded) {
  const auto make = [](bool uses_plugin) {
    Network network;
    const auto doubled = [&](const std::string& x) {
      return uses_plugin ? network.apply(scale_by(2), {x}) : network.add(x, x);
    };
    const Tensor weights = random_tensor(DataType::float32, {16, 16, 3, 3}, 1);
    const std::string x = network.conv(network.add_input("x", DataType::float32, {1, 16, 6, 6}), weights);
    const std::string joined = network.concat({doubled(x), x}, 2);
    network.mark_output(network.apply("Conv", {joined, doubled(network.constant(weights))}), "y");
    const Engine engine = build(network, {.precision = Precision::fp16, .time_limit = 0});
    return engine.run({{"x", random_tensor(DataType::float32, {1, 16, 6, 6}, 2)}}).at("y");
  };
  EXPECT_TRUE(close_to(make(true), make(false), 2e-3));
}

TEST(Plugin, RunsInsideALoop) {
  Network network;
  network.add_input("x", DataType::float32, {3});
  Network body = network.subgraph();
  body.add_input("trip", DataType::int64, {});
  body.mark_output(body.apply("Identity", {body.add_input("goes_on", DataType::boolean, {})}));
  body.mark_output(body.apply(scale_by(2), {body.add_input("carried", DataType::float32, {3})}));
  network.add_input("trips", DataType::int64, {});
  network.add_node("Loop", {"trips", "", "x"}, {"y"}, {{"body", body}});
  network.mark_output("y");
  const Engine engine = reloaded(build_untimed(network), {.plugins = {probes::Scale()}});
  const auto outputs = engine.run({{"x", floats({1, 2, 3})}, {"trips", Tensor::from<int64_t>({}, {5})}});
  EXPECT_TRUE(close_to(outputs.at("y"), floats({32, 64, 96})));
}

TEST(Plugin, IsRefusedIfItsDescriptionIsUnusable) {
  static int releases = 0;
  IngotPlugin description = {.abi_version = INGOT_PLUGIN_ABI_VERSION, .name = "Bare", .version = 1};
  description.release = [](void*) { ++releases; };
  EXPECT_TRUE(fails_with(Code::plugin, "\"Bare\" (version 1) has no shape function", [&] { Plugin{description}; }));
  EXPECT_EQ(releases, 1);
  description.abi_version = INGOT_PLUGIN_ABI_VERSION + 1;
  EXPECT_TRUE(fails_with(Code::plugin, "of the interface", [&] { Plugin{description}; }));
}

}  // namespace
}  // namespace ingot::test
