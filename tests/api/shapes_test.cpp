#include "helpers.h"

namespace ingot::test {
namespace {

using Shapes = std::map<std::string, Shape>;

/// sum = a [rows, 2] + b [rows, 2], and where = NonZero(c [any]).
Engine three_inputs() {
  Network network;
  network.add_input("a", DataType::float32, {"rows", 2});
  network.add_input("b", DataType::float32, {"rows", 2});
  network.add_input("c", DataType::float32, {"any"});
  network.add_node("Add", {"a", "b"}, {"sum"});
  network.add_node("NonZero", {"c"}, {"where"});
  network.mark_output("sum");
  network.mark_output("where");
  BuildOptions options = quick_options();
  options.shapes["a"] = {{1, 2}, {3, 2}, {8, 2}};
  return build(network, options);
}

TEST(ShapesBeforeARun, RangesReachInputsThatShareAName) {
  const auto ranges = three_inputs().shape_ranges();
  EXPECT_EQ(ranges.size(), 2);
  EXPECT_EQ(ranges.at("b").min, (Shape{1, 2}));
  EXPECT_EQ(ranges.at("b").opt, (Shape{3, 2}));
  EXPECT_EQ(ranges.at("b").max, (Shape{8, 2}));
}

TEST(ShapesBeforeARun, OutputsAreKnownAsFarAsTheInputsDecideThem) {
  const Engine engine = three_inputs();
  EXPECT_EQ(engine.output_shapes({}), (Shapes{{"sum", {-1, 2}}, {"where", {1, -1}}}));
  EXPECT_EQ(engine.output_shapes({{"b", {5, 2}}, {"c", {7}}}), (Shapes{{"sum", {5, 2}}, {"where", {1, -1}}}));
}

TEST(ShapesBeforeARun, AreRefusedAsARunWouldRefuseThem) {
  const Engine engine = three_inputs();
  const auto refuses = [&](const Shapes& shapes, const std::string& words) {
    return fails_with(Code::invalid_argument, words, [&] { engine.output_shapes(shapes); });
  };
  EXPECT_TRUE(refuses({{"a", {9, 2}}}, "outside the range 1 to 8"));
  EXPECT_TRUE(refuses({{"a", {2}}}, "as many axes"));
  EXPECT_TRUE(refuses({{"a", {2, 2}}, {"b", {3, 2}}}, "which is 2 elsewhere"));
  EXPECT_TRUE(refuses({{"sum", {2, 2}}}, "is no input"));
}

TEST(Copies, TakeViewsOfOneTypeAndSize) {
  Tensor from = dense_input();
  Tensor to(DataType::float32, {4});
  copy(TensorView::of(from), TensorView::of(to));
  EXPECT_TRUE(close_to(to.reshaped({2, 2}), from));
  Tensor small(DataType::float32, {3});
  EXPECT_TRUE(
      fails_with(Code::invalid_argument, "cannot copy", [&] { copy(TensorView::of(from), TensorView::of(small)); }));
}

}  // namespace
}  // namespace ingot::test
