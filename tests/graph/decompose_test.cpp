#include "graph/decompose.h"

#include "graph/text/text.h"
#include "graph/verify.h"
#include "reference/arithmetic.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot {
namespace {

/// Compares the graph's last node with its decomposition.
template <typename Kind>
testing::AssertionResult decomposes_alike(std::string_view text, const std::vector<Tensor>& inputs, double tolerance) {
  const Graph whole = parse_graph(text);
  Builder builder;
  Values operands;
  for (const Value input : whole.inputs()) operands.push_back(builder.input("", input.type()));
  const Kind& kind = std::get<Kind>(whole.nodes().back().op);
  if constexpr (std::is_same_v<Kind, op::Attention>) {
    builder.output("y", decompose(builder, kind, operands));
  } else {
    builder.output("y", decompose(builder, kind, operands[0]));
  }
  const Graph parts = builder.finish();
  verify(parts);
  return test::close_to(reference::evaluate(parts, inputs)[0], reference::evaluate(whole, inputs)[0], tolerance);
}

TEST(Decompose, SoftmaxAndNormalize) {
  const Tensor x = test::random_tensor(DataType::float32, {3, 5, 4}, 1);
  EXPECT_TRUE(decomposes_alike<op::Softmax>("x = input f32[3, n, 4]; y = softmax(x) axis=1; output y", {x}, 1e-6));
  EXPECT_TRUE(decomposes_alike<op::Normalize>(
      "x = input f32[3, n, 4]; y = normalize(x) axes=[1, 2] epsilon=0.1; output y", {x}, 1e-6));
  EXPECT_TRUE(decomposes_alike<op::Normalize>(
      "x = input f32[3, n, 4]; y = normalize(x) axes=[0] centered=false; output y", {x}, 1e-6));
}

TEST(Decompose, StatisticsOfHalvesDoNotOverflow) {
  Tensor x(DataType::float16, {2});
  set_element(x, 0, 30000);
  set_element(x, 1, -20000);
  EXPECT_TRUE(decomposes_alike<op::Normalize>("x = input f16[2]; y = normalize(x) axes=[0]; output y", {x}, 1e-3));
}

TEST(Decompose, AttentionWithSharedHeadsSharedBiasesAndAMaskedRow) {
  std::vector<Tensor> inputs;
  for (const Shape& shape : {Shape{4, 6, 3, 2}, {4, 2, 5, 2}, {4, 2, 5, 7}, {2, 6, 3, 5}}) {
    inputs.push_back(test::random_tensor(DataType::float32, shape, inputs.size()));
  }
  for (int key = 0; key < 5; ++key) set_element(inputs[3], 5 + key, lowest_of(DataType::float32));
  EXPECT_TRUE(decomposes_alike<op::Attention>(R"(
      q = input f32[4, 6, s, 2]; k = input f32[4, 2, t, 2]; v = input f32[4, 2, t, 7]; b = input f32[2, 6, s, t]
      y = attention(q, k, v, b) scale=0.7 has_bias=true causal=true
      output y)",
                                              inputs, 1e-6));
  EXPECT_TRUE(decomposes_alike<op::Attention>(R"(
      q = input f32[4, 6, s, 2]; k = input f32[4, 2, t, 2]; v = input f32[4, 2, t, 7]; b = input f32[2, 6, s, t]
      y = attention(q, k, v, b) scale=0.7 has_bias=true mask_limit=-0.5
      output y)",
                                              inputs, 1e-6));
}

TEST(Decompose, EveryActivation) {
  const std::vector<float> points = {-4, -2, -0.25, 0, 0.3, 2, 4};
  const Tensor x = Tensor::from<float>({7}, points);
  for (int kind = 0; kind <= static_cast<int>(Activation::Kind::gelu_tanh); ++kind) {
    const Activation activation = {static_cast<Activation::Kind>(kind), 0.1F, 3};
    Builder builder;
    builder.output("y", decompose(builder, activation, builder.input("x", {DataType::float32, {7}})));
    Tensor want(DataType::float32, {7});
    for (int at = 0; at < 7; ++at) set_element(want, at, reference::activate(activation, points[at]));
    EXPECT_TRUE(test::close_to(reference::evaluate(builder.finish(), {&x, 1})[0], want, 1e-6))
        << name_of(activation.kind);
  }
}

}  // namespace
}  // namespace ingot
