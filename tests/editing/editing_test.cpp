#include <gmock/gmock.h>
#include <ingot/ingot.h>

#include <ctime>

#include "base/error.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

Tensor zeros(const Shape& shape) {
  return {DataType::float32, shape};
}

std::string shape_of(const TensorInfo& info) {
  std::string text;
  for (const Dimension& dim : info.shape) text += (dim.size < 0 ? dim.name : std::to_string(dim.size)) + " ";
  return text;
}

std::map<std::string, Tensor> run_on(const Network& network, const std::vector<float>& x) {
  return build(network, {.time_limit = 0}).run({{"x", Tensor::from({std::ssize(x)}, x)}});
}

class Mistake : public testing::Test {
 protected:
  Mistake() { network.mark_output(network.relu(x), "y"); }

  /// Whether the call fails so, and leaves no trace.
  testing::AssertionResult is_refused(const std::string& words, const std::function<void()>& call) const {
    const std::vector<std::byte> before = network.to_bytes();
    testing::AssertionResult result = fails_with(Code::invalid_argument, words, call);
    return network.to_bytes() == before ? result : testing::AssertionFailure() << "the network has changed";
  }

  Network network;
  std::string x = network.add_input("x", DataType::float32, {"batch", 3, 8, 8});
};

TEST_F(Mistake, InShapesIsReportedAtTheCallWithThem) {
  EXPECT_TRUE(is_refused("\"x\" is [batch, 3, 8, 8], \"conv_2.weights\" is 4x5x3x3",
                         [&] { network.conv(x, zeros({4, 5, 3, 3})); }));
  EXPECT_TRUE(is_refused("\"linear_3.bias\" is 6", [&] { network.linear(x, zeros({5, 8}), zeros({6})); }));
  EXPECT_TRUE(is_refused("[batch, 3, 8, 8]", [&] { network.reshape(x, {0, 191}); }));
  const std::string smaller = network.max_pool(x, {2}, {.strides = {2}});
  EXPECT_TRUE(is_refused("[batch, 3, 4, 4]", [&] { network.add(x, smaller); }));
  EXPECT_TRUE(is_refused("[batch, 3, 4, 4]", [&] { network.concat({x, smaller}, 1); }));
  const std::string integers = network.add_input("integers", DataType::int64, {8});
  EXPECT_TRUE(is_refused("int64", [&] { network.add(x, integers); }));
}

TEST_F(Mistake, InShapesIsFoundThroughShapeArithmetic) {
  const std::string size = network.slice(network.apply("Shape", {x}), 0, 0, 1);
  const std::string target = network.concat({size, network.constant(Tensor::from<int64_t>({1}, {-1}))}, 0);
  const std::string flat = network.apply("Reshape", {x, target});
  EXPECT_TRUE(is_refused("192]", [&] { network.linear(flat, zeros({10, 191})); }));
}

TEST_F(Mistake, InASignatureIsReportedAtTheCall) {
  EXPECT_TRUE(is_refused("no operator \"RELU\"; write Relu", [&] { network.apply("RELU", {x}); }));
  EXPECT_TRUE(is_refused("number of inputs is 2, and must be 1", [&] { network.apply("Relu", {x, x}); }));
  EXPECT_TRUE(is_refused("no attribute \"alfa\"", [&] { network.apply("Elu", {x}, {{"alfa", 1.0F}}); }));
  EXPECT_TRUE(is_refused("is an integer, and must be a float", [&] { network.apply("Elu", {x}, {{"alpha", 1}}); }));
  EXPECT_TRUE(is_refused("\"axis\" is missing", [&] { network.apply("Concat", {x}); }));
  EXPECT_TRUE(
      is_refused("no attribute \"axes\" in opset 20", [&] { network.apply("ReduceMean", {x}, {{"axes", Shape{1}}}); }));
  EXPECT_TRUE(is_refused("not in opset 20; use a network of opset 24", [&] { network.apply("Swish", {x}); }));
  EXPECT_TRUE(is_refused("no value \"z\"", [&] { network.relu("z"); }));
  EXPECT_TRUE(is_refused("already has a value \"y\"", [&] { network.add_node("Relu", {x}, {"y"}); }));
  EXPECT_TRUE(is_refused("has no output", [&] { network.add_node("Relu", {x}, {""}); }));
  EXPECT_TRUE(is_refused("is float32[batch, 3, 8, 8]", [&] { network.mark_output(x, DataType::int64, {1}); }));
  EXPECT_TRUE(fails_with(Code::unsupported, "does not support", [&] { network.apply("other::Relu", {x}); }));
}

TEST_F(Mistake, LeavesItsNamesFree) {
  EXPECT_TRUE(is_refused("(Transpose)", [&] { network.add_node("Transpose", {x}, {"t"}, {{"perm", Shape{0, 9}}}); }));
  network.add_constant("t", zeros({5}));
  EXPECT_EQ(shape_of(network.info("t")), "5 ");
}

TEST_F(Mistake, InASubgraphIsReportedThere) {
  Network branch = network.subgraph();
  EXPECT_TRUE(is_refused("[batch, 3, 8, 8]", [&] { branch.add(x, branch.constant(zeros({7}))); }));
  EXPECT_TRUE(is_refused("already has a value \"x\"", [&] { branch.add_constant(x, zeros({7})); }));
}

TEST_F(Mistake, InAReplacementIsReportedAtTheCall) {
  const std::string narrow = network.conv(x, zeros({4, 3, 1, 1}));
  const std::string after = network.relu(network.conv(narrow, zeros({2, 4, 1, 1})));
  EXPECT_TRUE(is_refused("would break node \"conv_3\" (Conv)", [&] { network.replace_node(narrow, "Relu", {x}); }));
  EXPECT_TRUE(is_refused("follows from its own output", [&] { network.replace_node(narrow, "Relu", {after}); }));
  EXPECT_TRUE(is_refused("no node has", [&] { network.replace_node("x", "Relu", {x}); }));
  EXPECT_EQ(shape_of(network.info(after)), "batch 2 8 8 ");
}

TEST(Editing, MarksOutputsAndReplacesNodesInALoadedModel) {
  Network original;
  original.add_node("Neg", {original.add_input("x", DataType::float32, {2})}, {"negated"});
  original.add_node("Relu", {"negated"}, {"y"});
  original.mark_output("y");
  const std::vector<std::byte> bytes = original.to_bytes();

  Network network = Network::from_bytes(bytes.data(), bytes.size());
  network.mark_output("negated");
  EXPECT_TRUE(close_to(run_on(network, {1, -2}).at("negated"), Tensor::from<float>({2}, {-1, 2})));
  network.replace_node("negated", "Concat", {"x", network.add("x", "x")}, {{"axis", 0}});
  network.unmark_output("negated");
  ASSERT_EQ(network.outputs().size(), 1);
  EXPECT_EQ(shape_of(network.outputs()[0]), "4 ");
  EXPECT_TRUE(close_to(run_on(network, {1, -2}).at("y"), Tensor::from<float>({4}, {1, 0, 2, 0})));
}

TEST(Editing, CopiesWeights) {
  Network network;
  std::vector<float> borrowed = {3};
  const Tensor weights(DataType::float32, {1, 1}, std::shared_ptr<void>(borrowed.data(), [](void*) {}));
  const std::string y = network.linear(network.add_input("x", DataType::float32, {1}), weights);
  network.mark_output(network.add(y, network.apply("Constant", {}, {{"value", weights}})), "y");
  borrowed[0] = 100;
  EXPECT_TRUE(close_to(run_on(network, {2}).at("y"), Tensor::from<float>({1, 1}, {9})));
}

TEST(Editing, SaysWhyATypeIsNotKnown) {
  Network network;
  network.add_input("x", DataType::float32, {2});
  network.add_node("Unsqueeze", {"x", network.add_input("axes", DataType::int64, {1})}, {"wide"});
  network.mark_output(network.relu("wide"), "y");
  EXPECT_TRUE(fails_with(Code::unsupported, "depends on the values of \"axes\"", [&] { network.info("y"); }));
  EXPECT_TRUE(fails_with(Code::unsupported, "to mark_output", [&] { network.to_bytes(); }));
  network.mark_output("y", DataType::float32, {"a", "b"});
  EXPECT_FALSE(network.to_bytes().empty());
  network.replace_node("wide", "Neg", {"x"});
  EXPECT_EQ(shape_of(network.info("y")), "2 ");
}

/// DeviceHandle time, which other programs hardly change.
double seconds_to_make_and_edit(int layers) {
  const std::clock_t start = std::clock();
  Network network;
  std::vector<std::string> values = {network.add_input("x", DataType::float32, {"batch", 4})};
  for (int layer = 0; layer < layers; ++layer) {
    values.push_back(network.add(values.back(), network.constant(zeros({4}))));
    network.mark_output(values.back());
  }
  for (int layer = 1; layer <= layers; ++layer) network.replace_node(values[layer], "Relu", {values[layer - 1]});
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

TEST(Editing, CostsTheSameForEachNodeOfALongNetwork) {
  // Sixteen times the nodes would take 256 times as long if each call looked at all before it.
  const double short_one = seconds_to_make_and_edit(250);
  EXPECT_LT(seconds_to_make_and_edit(4000), 64 * short_one);
}

}  // namespace
}  // namespace ingot::test
