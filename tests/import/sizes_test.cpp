#include <gmock/gmock.h>

#include <algorithm>

#include "base/error.h"
#include "import/draft.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

std::string size_of_axis(Draft& draft, const std::string& x, int64_t axis) {
  return draft.node("Gather", {draft.node("Shape", {x}), draft.integers({axis})});
}

int64_t count_size_reads(const Graph& graph) {
  return std::ranges::count_if(graph.nodes(),
                               [](const Node& node) { return std::holds_alternative<op::ReadSize>(node.op); });
}

TEST(Sizes, ShapeArithmeticDisappears) {
  Draft draft;
  const auto x = draft.input("x", "batch,sequence,12");
  const auto head = draft.node("Div", {size_of_axis(draft, x, -1), draft.integers({3})});
  const auto target = draft.node("Concat", {size_of_axis(draft, x, 0), draft.integers({-1, 3}), head}, {{"axis", 0}});
  draft.node("Reshape", {x, target});
  const Graph graph = draft.import().graph;
  EXPECT_THAT(kinds_in(graph), ElementsAre("reindex"));
  EXPECT_EQ(output_type(graph), "float32[batch, sequence, 3, 4]");
  EXPECT_TRUE(graph.checks().empty());
}

TEST(Sizes, FollowThroughFloats) {
  Draft draft;
  const auto length = draft.node("Cast", {draft.node("Shape", {draft.input("x", "n")})}, {{"to", 1}});
  const auto windows = draft.node("Ceil", {draft.node("Div", {length, draft.constant(Tensor::from<float>({}, {7}))})});
  draft.node("ConstantOfShape", {draft.node("Cast", {windows}, {{"to", 7}})});
  EXPECT_EQ(output_type(draft.import().graph), "float32[(n + 6)/7]");
}

TEST(Sizes, ThatDependOnDataAreReadOnce) {
  Draft draft;
  const auto x = draft.input("x", "9");
  draft.node("Add", {draft.node("NonZero", {x}), draft.node("NonZero", {draft.node("Identity", {x})})});
  const Graph graph = draft.import().graph;
  EXPECT_EQ(count_size_reads(graph), 1);
  EXPECT_EQ(graph.outputs()[0].value.shape()[1].range(), (Range{0, 9}));
}

TEST(Sizes, DerivedFromOneAnotherMustMatch) {
  Draft draft;
  const auto x = draft.input("x", "sequence");
  const auto table = draft.constant(random_tensor(DataType::float32, {5}, 1));
  draft.node("Add", {draft.node("Slice", {table, draft.integers({0}), draft.node("Shape", {x})}), x});
  EXPECT_EQ(output_type(draft.import().graph), "float32[sequence]");
  EXPECT_TRUE(fails_with(Code::invalid_argument, "5 and 6", [&] { draft.run({Tensor(DataType::float32, {6})}); }));
}

TEST(Sizes, UnrelatedOnesBroadcastEitherWay) {
  Draft draft;
  draft.node("Sub", {draft.input("a", "?"), draft.input("b", "?")});
  const Tensor one = Tensor::from<float>({1}, {10}), two = Tensor::from<float>({2}, {1, 2});
  EXPECT_TRUE(close_to(draft.run({one, two}), Tensor::from<float>({2}, {9, 8})));
  EXPECT_TRUE(close_to(draft.run({two, one}), Tensor::from<float>({2}, {-9, -8})));
  EXPECT_THAT(draft.run({one, Tensor()}).shape(), ElementsAre(0));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "do not broadcast",
                         [&] { draft.run({two, Tensor(DataType::float32, {3})}); }));
}

TEST(Sizes, StatedRangesBindEveryInputOfTheName) {
  Draft draft;
  draft.node("Add", {draft.input("a", "batch,width"), draft.input("b", "batch,width")});
  const Imported imported = draft.import({.shapes = {{"b", {{1, 6}, {4, 6}, {8, 6}}}}});
  const Dims& shape = imported.graph.inputs()[0].shape();
  EXPECT_EQ(shape[0].range(), (Range{1, 8}));
  EXPECT_EQ(shape[1], 6);
  EXPECT_THAT(evaluate(shape, imported.typical_sizes), ElementsAre(4, 6));
}

TEST(Sizes, StatedRangesAreValidated) {
  Draft draft;
  draft.node("Add", {draft.input("a", "batch,3"), draft.input("b", "batch,3")});
  const auto refuses = [&](const std::map<std::string, ShapeRange>& shapes, const std::string& words) {
    return fails_with(Code::invalid_argument, words, [&] { draft.import({.shapes = shapes}); });
  };
  EXPECT_TRUE(refuses({{"c", ShapeRange::fixed({1, 3})}}, "no input named \"c\""));
  EXPECT_TRUE(refuses({{"a", ShapeRange::fixed({1, 4})}}, "1x4 does not fit"));
  EXPECT_TRUE(refuses({{"a", ShapeRange::fixed({3})}}, "does not fit"));
  EXPECT_TRUE(refuses({{"a", {{2, 3}, {1, 3}, {4, 3}}}}, "not in order"));
  EXPECT_TRUE(refuses({{"a", ShapeRange::fixed({1, 3})}, {"b", ShapeRange::fixed({2, 3})}}, "\"batch\""));
}

TEST(Sizes, AStatedOptimumMustSuitTheModel) {
  Draft draft;
  draft.node("Reshape", {draft.input("x", "n"), draft.integers({-1, 7})});
  EXPECT_TRUE(
      fails_with(Code::invalid_argument, "(Reshape)", [&] { draft.import({.shapes = {{"x", {{7}, {8}, {70}}}}}); }));
}

TEST(Sizes, AssumptionsPassTheChecksAndRangesLeaveOutWhatCannotWork) {
  Draft draft;
  const auto pooled = draft.node("MaxPool", {draft.input("x", "batch,2,length")}, {{"kernel_shape", Shape{5}}});
  draft.node("Reshape", {pooled, draft.integers({0, 2, -1, 25})});
  const Imported imported = draft.import();
  const Dims& shape = imported.graph.inputs()[0].shape();
  EXPECT_THAT(evaluate(shape, imported.typical_sizes), ElementsAre(1, 2, 129));
  EXPECT_EQ(shape[0].range().min, 0);
  EXPECT_EQ(shape[2].range().min, 5);
}

TEST(Sizes, NearestUpsamplingIsMovement) {
  Draft draft;
  draft.node("Resize", {draft.input("x", "1,3,h,w"), "", draft.constant(Tensor::from<float>({4}, {1, 1, 2, 3}))});
  const Graph graph = draft.import().graph;
  EXPECT_THAT(kinds_in(graph), ElementsAre("reindex"));
  EXPECT_EQ(output_type(graph), "float32[1, 3, h*2, w*3]");
}

TEST(Sizes, DetectionPluginsReadNone) {
  Draft draft;
  draft.node("EfficientNMS_TRT", {draft.input("boxes", "batch,n,4"), draft.input("scores", "batch,n,3")},
             {{"score_threshold", 0.2F}, {"iou_threshold", 0.5F}, {"max_output_boxes", 10}});
  EXPECT_EQ(count_size_reads(draft.import().graph), 0);
}

TEST(Sizes, SqueezingADynamicOneIsRefusedAtRunTime) {
  Draft draft;
  draft.node("Squeeze", {draft.input("x", "n,1")});
  EXPECT_THAT(draft.run({Tensor(DataType::float32, {2, 1})}).shape(), ElementsAre(2));
  EXPECT_TRUE(
      fails_with(Code::invalid_argument, "name the axes", [&] { draft.run({Tensor(DataType::float32, {1, 1})}); }));
}

}  // namespace
}  // namespace ingot::test
