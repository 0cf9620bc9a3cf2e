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

/// `middle` turns `h`, a product, into `m`, which goes into another.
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

TEST(HalfPrecision, WhatWouldOverflowOrUnderflowStaysWide) {
  for (const char* middle :
       {"a = abs(h)\n b = add(a, 300)\n m = mul(b, b)", "a = abs(h)\n b = add(a, 12)\n m = exp(b)",
        "a = abs(h)\n m = mul(a, 255)", "a = abs(x)\n m = mul(a, 255)", "a = abs(h)\n m = mul(a, 1e-6)",
        R"(a = abs(h)
                                b = reindex(a) [4, 8, 90000] source=[i0, i1]
                                c = reduce(b) reduction=sum axes=[2]
                                m = reshape(c) [4, 8])"}) {
    EXPECT_EQ(type_of_last_product(between_matmuls(middle)), DataType::float32) << middle;
  }
}

/// `middle` makes `a` and `b`, both 4x8, of the 4x24 product `h`. Gives the type in which their product is read.
DataType type_of_product_of_parts(const std::string& middle, const std::string& product) {
  return type_of_last_product(optimized(R"(
    x = input float32[4, 8]
    w = constant float32[8, 24] random(1)
    v = constant float32[8, 8] random(2)
    quiet = mul(x, 0.25)
    h = matmul(quiet, w)
    left = reindex(h) [4, 8] source=[i0, i1]
    right = reindex(h) [4, 8] source=[i0, i1 + 8]
  )" + middle + "\n" + product + "\n y = matmul(m, v)\n output y",
                                        in_float16()));
}

constexpr std::array products_of_parts = {"m = mul(a, b)", R"(t = reindex(b) [8, 4] source=[i1, i0]
                                                               g = matmul(a, t)
                                                               m = concat(g, g) axis=1)"};

TEST(HalfPrecision, ASquareStaysWideHoweverItIsSpelled) {
  for (const char* product : products_of_parts) {
    for (const char* middle : {"a = neg(left)\n b = mul(left, 0.9)", "a = add(left, 1)\n b = sub(left, 1)",
                               "a = add(left, right)\n b = sub(left, right)", "a = gelu(left)\n b = abs(left)",
                               "a = relu(left)\n b = reindex(h) [4, 8] source=[i0, i1 + 1]",
                               "a = relu(left)\n c = div(h, 2)\n b = reindex(c) [4, 8] source=[i0, i1]",
                               "a = relu(left)\n b = reindex(h) [4, 8] source=[i0, 0]"}) {
      EXPECT_EQ(type_of_product_of_parts(middle, product), DataType::float32) << middle << "\n" << product;
    }
  }
}

TEST(HalfPrecision, AProductOfSeparateActivationsStaysWide) {
  for (const char* product : products_of_parts) {
    for (const char* middle :
         {"a = gelu(left)\n b = neg(right)",
          "a = reindex(h) [4, 8] source=[i0, 2 * i1]\n b = reindex(h) [4, 8] source=[i0, 2 * i1 + 1]"}) {
      EXPECT_EQ(type_of_product_of_parts(middle, product), DataType::float32) << middle << "\n" << product;
    }
  }
}

TEST(HalfPrecision, ABoundedGateMultipliesInSixteenBits) {
  for (const char* product : products_of_parts) {
    for (const char* gate : {"a = sigmoid(left)", "a = softmax(left) axis=1", "c = relu(left)\n a = min(c, 1)"}) {
      for (const char* gated : {"\n b = neg(right)", "\n b = add(left, right)"}) {
        EXPECT_EQ(type_of_product_of_parts(gate + std::string(gated), product), DataType::float16) << gate << gated;
      }
    }
  }
}

/// The types of the products in a normalised, gated block with weights of that scale, and in a plain block after it.
std::vector<DataType> types_in_gated_block(double scale, Device::Kind device) {
  const Graph graph = optimized(fmt::format(R"(
    x = input float32[4, 8]
    w = constant float32[8, 16] random(1)
    v = constant float32[8, 8] random(2)
    u = constant float32[8, 8] random(3)
    up = mul(w, {0})
    down = mul(v, {0})
    positions = constant float32[4, 8] random(4)
    placed = add(x, positions)
    n = normalize(placed) axes=[1] epsilon=1e-6
    h = matmul(n, up)
    left = reindex(h) [4, 8] source=[i0, i1]
    right = reindex(h) [4, 8] source=[i0, i1 + 8]
    gate = gelu(left)
    m = mul(gate, right)
    stream = matmul(m, down, x) residual=before_activation
    again = normalize(stream) axes=[1] epsilon=1e-6
    y = matmul(again, u, stream) residual=before_activation activation=relu
    output y)",
                                            scale),
                                in_float16(device));
  std::vector<DataType> types;
  for (const Node& node : graph.nodes()) {
    if (std::holds_alternative<op::MatMul>(node.op)) types.push_back(node.outputs[0].element);
  }
  return types;
}

TEST(HalfPrecision, AGatedLayerAfterANormalisationIsAsWideAsItsWeightsNeed) {
  using enum DataType;
  for (const Device::Kind device : {Device::Kind::cpu, Device::Kind::cuda}) {
    EXPECT_EQ(types_in_gated_block(1, device), (std::vector{float16, float16, float16}));
    EXPECT_EQ(types_in_gated_block(30, device), (std::vector{float16, float32, float16}));
  }
}

TEST(HalfPrecision, UsualScalesSumsAndClampsStayNarrow) {
  for (const char* middle :
       {"a = normalize(h) axes=[1] epsilon=1e-6\n b = abs(a)\n m = mul(b, 255)",
        "a = abs(h)\n b = add(a, 1)\n m = div(x, b)", "a = exp(h)\n b = max(a, 0.5)\n m = min(b, 9)",
        R"(n = normalize(h) axes=[1] epsilon=1e-6
                                a = reindex(n) [4, 8, 100] source=[i0, i1]
                                b = reduce(a) reduction=sum axes=[2]
                                m = reshape(b) [4, 8])"}) {
    EXPECT_EQ(type_of_last_product(between_matmuls(middle)), DataType::float16) << middle;
  }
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

TEST(HalfPrecision, ARatioOfWideValuesIsOrdinaryAgain) {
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

TEST(HalfPrecision, WhatATinyEpsilonLetsANormalisationMagnifyStaysWide) {
  EXPECT_EQ(type_of(between_matmuls("m = normalize(h) axes=[1] epsilon=1e-12"), "matmul"), DataType::float32);
}

TEST(HalfPrecision, ExtremeWeightsStayWide) {
  for (const char* scale : {"1e6", "1e7", "1e-9"}) {
    const Graph graph = between_matmuls(fmt::format("m = mul(h, {})", scale));
    EXPECT_EQ(type_of(graph, "matmul"), DataType::float32);
  }
}

TEST(HalfPrecision, PositionAnglesStayWide) {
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

TEST(HalfPrecision, AHugeMaskStaysFiniteAndASmallBiasNarrows) {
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

TEST(HalfPrecision, ShapesThatOverflowAtTheirLargestStillBuild) {
  const Graph graph = passes::optimize(parse_graph(R"(
    x = input float32[1, a, b, c, d, e, f, g, 8]
    w = constant float32[8, 8] random(1)
    h = matmul(x, w)
    y = reshape(h) [a * b * c * d * e * f * g * 8]
    output y)"),
                                       in_float16());
  EXPECT_EQ(type_of(graph, "matmul"), DataType::float16);
}

TEST(HalfPrecision, ARehearsalCanBeCancelledAndAsksNoMore) {
  int asked = 0;
  passes::Options options = in_float16();
  options.reporter =
      Reporter({}, [&](const Progress& progress) { return progress.phase != "rehearsing" || ++asked > 1; });
  const Graph graph = parse_graph("x = input float32[64, 64]\n y = matmul(x, x)\n output y");
  EXPECT_TRUE(fails_with(Error::Code::cancelled, "rehearsing", [&] { passes::optimize(graph, options); }));
  EXPECT_EQ(asked, 1);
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

TEST(Alignment, OddChannelsStayPaddedFromOneProductToTheNext) {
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
