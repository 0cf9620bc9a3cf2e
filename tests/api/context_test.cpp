#include "helpers.h"

namespace ingot::test {
namespace {

TEST(Contexts, OutliveTheirEngineAndWriteWhereTheyAreTold) {
  Context context = build_quickly(example::dense_layer()).create_context();
  Tensor input = dense_input();
  Tensor output(DataType::float32, {2, 3});
  context.bind("x", TensorView::of(input));
  context.bind("y", TensorView::of(output));
  context.enqueue();
  context.wait();
  EXPECT_TRUE(close_to(output, dense_output()));
  EXPECT_EQ(context.output("y").data, output.raw_data());
}

TEST(Contexts, TellSizesThatDependOnData) {
  Network network;
  network.add_input("x", DataType::float32, {2, 2});
  network.add_node("NonZero", {"x"}, {"where"});
  network.mark_output("where");
  Context context = build_quickly(network).create_context();
  Tensor input = dense_input();
  context.bind("x", TensorView::of(input));
  context.enqueue();
  context.wait();
  EXPECT_EQ(context.output("where").shape, (Shape{2, 3}));
  EXPECT_EQ(context.output("where").device, example::device());

  Tensor room(DataType::int64, {2, 4});
  context.bind("where", TensorView::of(room));
  context.enqueue();
  context.wait();
  EXPECT_EQ(context.output("where").shape, (Shape{2, 3}));
  EXPECT_TRUE(close_to(room, Tensor::from<int64_t>({2, 4}, {0, 0, 1, 0, 1, 1, 0, 0})));
}

TEST(Contexts, RefuseMistakesAndStayUsable) {
  Context context = build_quickly(example::dense_layer()).create_context();
  Tensor input = dense_input();
  const auto refuses = [&](const char* name, const TensorView& view, const std::string& words) {
    return fails_with(Code::invalid_argument, words, [&] { context.bind(name, view); });
  };
  EXPECT_TRUE(fails_with(Code::invalid_argument, "input \"x\": nothing is bound", [&] { context.enqueue(); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "no run has produced it", [&] { context.output("y"); }));
  EXPECT_TRUE(refuses("z", TensorView::of(input), "its inputs are \"x\", and its outputs \"y\""));
  EXPECT_TRUE(refuses("x", {nullptr, DataType::float32, {2, 2}}, "points to nothing"));
  EXPECT_TRUE(refuses("x", {input.raw_data(), DataType::float32, {-1, 2}}, "negative"));
  EXPECT_TRUE(refuses("y", {input.raw_data(), DataType::int32, {2, 2}}, "it must be float32, but int32 was given"));
  EXPECT_TRUE(refuses("x", {input.raw_data(), DataType::float32, {2, 2}, Device::cuda(99)}, "memory is on cuda:99"));
  context.bind("x", TensorView::of(input));
  context.enqueue();
  context.wait();
  EXPECT_EQ(context.output("y").shape, (Shape{2, 3}));
}

TEST(Contexts, ReportAnIndexOutOfRangeWithItsNode) {
  Network network;
  network.add_input("ids", DataType::int64, {1});
  network.add_constant("table", dense_input());
  network.add_node("Gather", {"table", "ids"}, {"lookup"});
  network.mark_output("lookup");
  const Engine engine = build_quickly(network);
  const auto look_up = [&](int64_t id) { return engine.run({{"ids", Tensor::from<int64_t>({1}, {id})}}).at("lookup"); };
  for (const int64_t id : {int64_t{2}, int64_t{-3}, INT64_MAX, INT64_MIN}) {
    EXPECT_TRUE(
        fails_with(Code::invalid_argument, "\"lookup\" (Gather): an index is out of range", [&] { look_up(id); }));
  }
  EXPECT_TRUE(close_to(look_up(-1), Tensor::from<float>({1, 2}, {0, 3})));
}

TEST(Contexts, ReportALengthOutOfRangeLikeAnIndex) {
  for (const bool is_recurrent : {false, true}) {
    Network network;
    network.add_input("lengths", is_recurrent ? DataType::int32 : DataType::int64, {1});
    network.add_input("x", DataType::float32, {2, 1, 1});
    network.add_constant("w", Tensor::from<float>({1, 1, 1}, {1}));
    is_recurrent ? network.add_node("RNN", {"x", "w", "w", "", "lengths"}, {"y"}, {{"hidden_size", 1}})
                 : network.add_node("ReverseSequence", {"x", "lengths"}, {"y"});
    network.mark_output("y");
    const Engine engine = build_quickly(network);
    const auto run = [&](int32_t length) {
      const Tensor lengths = is_recurrent ? Tensor::from<int32_t>({1}, {length}) : Tensor::from<int64_t>({1}, {length});
      engine.run({{"x", Tensor::from<float>({2, 1, 1}, {1, 2})}, {"lengths", lengths}});
    };
    for (const int32_t length : {0, 2}) EXPECT_NO_THROW(run(length));
    for (const int32_t length : {-1, 3})
      EXPECT_TRUE(fails_with(Code::invalid_argument, "out of range", [&] { run(length); }));
  }
}

TEST(Contexts, InCheckingModeGiveTheSameBitsAndNameTheNodeThatMakesANan) {
  const Engine engine = build_quickly(example::tiny_transformer());
  Tensor image = example::tiny_image(1).at("image");
  const Tensor want = engine.run({{"image", image}}).at("y");
  Network roots;
  roots.add_input("x", DataType::float32, {2});
  roots.add_node("Sqrt", {"x"}, {"root"});
  roots.mark_output("root");

  setenv("INGOT_CHECK", "1", 1);
  EXPECT_TRUE(close_to(build_quickly(example::tiny_transformer()).run({{"image", image}}).at("y"), want, 0));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "\"root\" (Sqrt): step 1",
                         [&] { build_quickly(roots).run({{"x", Tensor::from<float>({2}, {1, -1})}}); }));
  unsetenv("INGOT_CHECK");
}

TEST(Contexts, PreallocateForAStatedRange) {
  BuildOptions options = quick_options();
  const size_t unbounded = build(example::tiny_transformer(), options).create_context().memory_bytes();
  options.shapes["image"] = {{1, 3, 1, 8}, {1, 3, 2, 8}, {8, 3, 64, 8}};
  const size_t bounded = build(example::tiny_transformer(), options).create_context().memory_bytes();
  EXPECT_EQ(unbounded, 0);
  EXPECT_GE(bounded, sizeof(float) * 8 * 64 * 8 * 32);
}

}  // namespace
}  // namespace ingot::test
