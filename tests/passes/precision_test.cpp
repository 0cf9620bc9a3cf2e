#include <gmock/gmock.h>

#include "passes/optimized.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

passes::Options in_float16(Device::Kind device = Device::Kind::cpu) {
  return {device, Precision::fp16};
}

DataType type_of(const Graph& graph, std::string_view kind) {
  return node_of(graph, kind).outputs[0].element;
}

/// `middle` turns `h`, a MatMul's result, into `m`, which goes into another.
Graph between_matmuls(const std::string& middle, const passes::Options& options = in_float16()) {
  return optimized(R"(
    x = input float32[4, 8]
    w = constant float32[8, 8] random(1)
    h = matmul(x, w)
  )" + middle + R"(
    y = matmul(m, w)
    output y)",
                   options);
}

DataType type_of_last_product(const Graph& graph) {
  const Value result = graph.outputs()[0].value;
  return result.is(Function::cast) ? result.input(0).element() : result.element();
}

TEST(HalfPrecision, OrdinaryLayersRunInSixteenBits) {
  for (const auto& [precision, type] :
       {std::pair(Precision::fp16, DataType::float16), std::pair(Precision::bf16, DataType::bfloat16)}) {
    const Graph graph = between_matmuls("m = normalize(h) axes=[1] epsilon=1e-6", {Device::Kind::cpu, precision});
    EXPECT_EQ(work_in(graph), "cast matmul cast normalize cast matmul cast");
    EXPECT_EQ(type_of(graph, "matmul"), type);
    EXPECT_EQ(type_of_last_product(graph), type);
  }
}

TEST(HalfPrecision, AGraphWithoutHeavyNodesIsUnchanged) {
  EXPECT_EQ(work_in(optimized("x = input float32[8]\n a = add(x, 1)\n y = mul(a, a)\n output y", in_float16())),
            "add mul");
}

TEST(HalfPrecision, OnlyWhatThePassPutsInFloat16IsChecked) {
  const std::string text = R"(
    x = input float32[4, 8]
    w = constant float32[8, 8] random(1)
    h = matmul(x, w)
    own = cast(h) float16
    t = transpose(own) order=[1, 0]
    y = matmul(own, t)
    output y)";
  const auto checked_in = [&](Precision precision) {
    std::vector<bool> checked;
    for (const Graph graph = optimized(text, {Device::Kind::cpu, precision}); const Node& node : graph.nodes()) {
      if (const auto* map = std::get_if<op::Map>(&node.op)) checked.push_back(map->checks_overflow);
      if (const Epilogue* epilogue = epilogue_in(node.op)) checked.push_back(epilogue->checks_overflow);
    }
    return checked;
  };
  EXPECT_THAT(checked_in(Precision::fp16), testing::ElementsAre(true, true, false, false, false));
  EXPECT_THAT(checked_in(Precision::bf16), testing::Each(false));
}

TEST(HalfPrecision, ALayerThatANormalisationBoundsNeedsNoCheck) {
  const auto is_checked = [](double gain) {
    const Graph graph = passes::optimize(parse_graph(fmt::format(R"(
      x = input float32[4, 64]
      w = constant float32[64, 8] random(1)
      n = normalize(x) axes=[1] epsilon=1e-6
      scaled = mul(w, {})
      y = matmul(n, scaled)
      output y)",
                                                                 gain)),
                                         in_float16());
    return attributes_of<op::MatMul>(graph).epilogue.checks_overflow;
  };
  EXPECT_FALSE(is_checked(1));
  // 64 inputs of magnitude 1 can make 64 times the weight.
  EXPECT_TRUE(is_checked(1024));
}

TEST(HalfPrecision, WhatMakesIntegersIsTrueFloat32) {
  const auto product_before = [](const char* type) {
    const std::string text = fmt::format(R"(
      x = input float32[4, 8]
      w = constant float32[8, 8] random(1)
      h = matmul(x, w)
      low = floor(h)
      y = cast(low) {}
      output y)",
                                         type);
    const Graph graph = passes::optimize(parse_graph(text), in_float16());
    return std::pair(type_of(graph, "matmul"), attributes_of<op::MatMul>(graph).epilogue.forbids_tf32);
  };
  EXPECT_EQ(product_before("int64"), std::pair(DataType::float32, true));
  EXPECT_EQ(product_before("uint8"), std::pair(DataType::float16, false));
}

TEST(HalfPrecision, AnAttentionThatMakesIntegersTakesNoTf32) {
  const Graph graph = passes::optimize(parse_graph(R"(
    q = input float32[1, 1, 8, 16]
    mixed = attention(q, q, q)
    y = cast(mixed) int64
    output y)"),
                                       in_float16());
  EXPECT_EQ(type_of(graph, "attention"), DataType::float32);
  EXPECT_TRUE(attributes_of<op::Attention>(graph).forbids_tf32);
}

TEST(HalfPrecision, AnOffsetIsAddedToACoordinateInFloat32) {
  const Graph graph = passes::optimize(parse_graph(R"(
    x = input float32[4, 8]
    places = input float32[4, 8]
    w = constant float32[8, 8] random(1)
    moved = matmul(x, w, places) residual=before_activation
    y = cast(moved) int64
    output y)"),
                                       in_float16());
  EXPECT_EQ(work_in(graph), "cast matmul cast add cast");
  EXPECT_EQ(type_of(graph, "matmul"), DataType::float16);
  EXPECT_EQ(type_of(graph, "add"), DataType::float32);
}

TEST(HalfPrecision, TheLowestFloatStaysFiniteOutsideAnAttention) {
  for (const Precision precision : {Precision::fp16, Precision::bf16}) {
    between_matmuls("masked = add(h, -3.4028234e38)\n m = softmax(masked) axis=1", {Device::Kind::cpu, precision});
  }
}

TEST(HalfPrecision, AMeanIsRoundedOnlyAfterItsDivision) {
  const Graph graph = between_matmuls(R"(
    a = abs(h)
    b = add(a, 100)
    c = reindex(b) [4, 8, 1000] source=[i0, i1]
    total = reduce(c) reduction=sum axes=[2]
    flat = reshape(total) [4, 8]
    m = div(flat, 1000))");
  EXPECT_EQ(type_of_last_product(graph), DataType::float16);
}

TEST(HalfPrecision, ARatioOfLargeValuesFitsAgain) {
  const Graph graph = between_matmuls(R"(
    a = abs(h)
    large = mul(a, 1000)
    squares = mul(large, large)
    total = reduce(squares) reduction=sum axes=[1]
    root = sqrt(total)
    roots = broadcast(root) [4, 8]
    m = div(large, roots))");
  EXPECT_EQ(type_of_last_product(graph), DataType::float16);
}

TEST(HalfPrecision, ATinyEpsilonSurvives) {
  between_matmuls(R"(
    zero = sub(h, h)
    guarded = add(zero, 1e-12)
    moved = reindex(guarded) [4, 8] source=[i0, 7 - i1]
    m = div(zero, moved))");
}

TEST(HalfPrecision, ExtremeWeightsStayInFp32) {
  for (const char* scale : {"1e6", "1e7", "1e-9"}) {
    const Graph graph = optimized(fmt::format(R"(
      x = input float32[4, 8]
      w = constant float32[8, 8] random(1)
      extreme = mul(w, {})
      y = matmul(x, extreme)
      output y)",
                                              scale),
                                  in_float16());
    EXPECT_EQ(type_of(graph, "matmul"), DataType::float32);
  }
}

TEST(HalfPrecision, PositionAnglesStayInFp32) {
  const Graph graph = optimized(R"(
    x = input float32[n, 1]
    positions = iota float32[n, 1] value=i0*1001 + 5000
    frequencies = constant float32[1, 8] random(1)
    angles = matmul(positions, frequencies)
    y = cos(angles)
    output y)",
                                in_float16());
  EXPECT_EQ(type_of(graph, "matmul"), DataType::float32);
}

TEST(HalfPrecision, AHugeMaskStaysFiniteAndASmallBiasGoesToFp16) {
  for (const auto& [hidden, type] : {std::pair("-3.4e38", DataType::float32), std::pair("-100", DataType::float16)}) {
    const Graph graph = optimized(fmt::format(R"(
      q = input float32[1, 1, 2, 8]
      bias = constant float32[1, 1, 2, 2] {{0, {0}, {0}, {0}}}
      y = attention(q, q, q, bias) has_bias=true
      output y)",
                                              hidden),
                                  in_float16());
    EXPECT_EQ(type_of(graph, "attention"), DataType::float16);
    EXPECT_EQ(node_of(graph, "attention").inputs[3].element(), type);
  }
}

TEST(Alignment, AStridedStemRunsOnBlocksOfPixels) {
  const Graph graph = optimized(R"(
    x = input float32[n, 9, w, 3]
    strong = constant float32[8, 7, 7, 3] random(1)
    weights = mul(strong, 0.1)
    y = conv(x, weights) strides=[2, 2] pads_begin=[3, 3] pads_end=[3, 3]
    output y)",
                                in_float16(Device::Kind::cuda));
  EXPECT_EQ(work_in(graph), "cast reindex conv cast");
  EXPECT_EQ(node_of(graph, "conv").inputs[1].shape(), (Dims{8, 4, 4, 16}));
}

TEST(Alignment, OddChannelsStayPaddedFromOneLayerToTheNext) {
  const std::string text = R"(
    x = input float32[n, 4, 4, 3]
    u = constant float32[5, 3, 3, 3] random(1)
    w = constant float32[5, 1, 1, 5] random(2)
    bias = constant float32[5] random(3)
    h = conv(x, u, bias) has_bias=true activation=sigmoid
    y = conv(h, w, h) residual=before_activation
    output y)";
  const Graph graph = optimized(text, in_float16(Device::Kind::cuda));
  EXPECT_EQ(work_in(graph), "cast reindex conv conv reindex cast");
  EXPECT_EQ(node_of(graph, "conv").inputs[1].shape(), (Dims{8, 3, 3, 8}));
  EXPECT_EQ(work_in(optimized(text, in_float16())), "cast conv conv cast");
}

}  // namespace
}  // namespace ingot::test
