#include "passes/optimized.h"

namespace ingot::test {
namespace {

/// Two Convs, with `middle` turning `a` [n, 4, 6, 6] into `b`, both channels first as an importer leaves them.
std::string between_convs(const std::string& middle, int channels = 4) {
  return fmt::format(R"(
    x = input float32[n, 6, 6, 2]
    w = constant float32[4, 1, 1, 2] random(1)
    first = conv(x, w)
    a = transpose(first) order=[0, 3, 1, 2]
    {}
    last = transpose(b) order=[0, 2, 3, 1]
    u = constant float32[3, 1, 1, {}] random(2)
    y = conv(last, u)
    output y)",
                     middle, channels);
}

TEST(Layout, ACacheGrowsInTheOrderInWhichItIsReturned) {
  const Graph graph = optimized(R"(
    x = input float32[2, 3, 8]
    past = input float32[2, 4, 5, 2]
    w = constant float32[8, 8] random(1)
    keys = matmul(x, w)
    heads = reindex(keys) [2, 4, 3, 2] source=[i0, i2, i1*2 + i3]
    present = concat(past, heads) axis=2
    output present)");
  EXPECT_EQ(node_of(graph, "concat").output(), graph.outputs()[0].value);
}

TEST(Layout, TransposesCancelAcrossRowsAndMaps) {
  EXPECT_EQ(work_in(optimized(between_convs(R"(
    c = normalize(a) axes=[1] epsilon=0.001
    d = softmax(c) axis=1
    e = reduce(a) reduction=max axes=[2, 3]
    f = broadcast(e) [n, 4, 6, 6]
    b = mul(f, d))"))),
            "conv normalize softmax reduce mul conv");
}

TEST(Layout, AGroupNormalizationStaysChannelsLast) {
  const Graph graph = optimized(between_convs(R"(
    groups = reshape(a) [n, 2, 72]
    normal = normalize(groups) axes=[2] epsilon=0.001
    b = reshape(normal) [n, 4, 6, 6])"));
  EXPECT_EQ(work_in(graph), "conv normalize conv");
}

TEST(Layout, APoolStaysChannelsLast) {
  const Graph graph = optimized(between_convs(R"(
    windows = reindex(a) [n, 4, 3, 3, 3, 3] source=[i0, i1, i2*2 + i4 - 1, i3*2 + i5 - 1] guards=[i2*2 + i4 - 1, i3*2 + i5 - 1] fill=-inf
    pooled = reduce(windows) reduction=max axes=[4, 5]
    b = reshape(pooled) [n, 4, 3, 3])"));
  EXPECT_EQ(work_in(graph), "conv reindex reduce conv");
}

TEST(Layout, UpsamplingAndConcatStayChannelsLast) {
  const Graph graph = optimized(between_convs(R"(
    small = reindex(a) [n, 4, 3, 3] source=[i0, i1, i2*2, i3*2]
    e = exp(small)
    up = reindex(e) [n, 4, 6, 6] source=[i0, i1, i2/2, i3/2]
    b = concat(up, a) axis=1)",
                                              8));
  EXPECT_EQ(work_in(graph), "conv reindex exp reindex concat conv");
  EXPECT_EQ(attributes_of<op::Concat>(graph).axis, 3);
}

TEST(Layout, AGatherOfRowsStaysChannelsLast) {
  EXPECT_EQ(work_in(optimized(between_convs(R"(
    rows = constant int64[3] {0, 4, 5}
    subscripts = reindex(rows) [n, 4, 3, 6] source=[i2]
    b = gather(a, subscripts) source=[i0, i1, d0, i3])"))),
            "conv gather conv");
}

TEST(Layout, PaddingWithZerosGoesIntoTheConv) {
  const std::string pad = "b = reindex(a) [n, 4, 9, 6] source=[i0, i1, i2 - 1, i3] guards=[i2 - 1, 6 - i2] fill=";
  const Graph graph = optimized(between_convs(pad + "0"));
  EXPECT_EQ(work_in(graph), "conv conv");
  EXPECT_EQ(graph.outputs()[0].value.as<op::Conv>()->pads_end, (Dims{2, 0}));
  EXPECT_EQ(work_in(optimized(between_convs(pad + "1"))), "conv reindex conv");
}

TEST(Layout, AMatMulTakesItsRowsAsTheyLie) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[n, 5, 4]
    w = constant float32[4, 4] random(1)
    t = transpose(x) order=[1, 0, 2]
    h = matmul(t, w)
    y = transpose(h) order=[1, 0, 2]
    output y)")),
            "matmul");
}

TEST(Layout, ReorderedRowsCancelAcrossAFlatMatMul) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[n, 5, 4]
    w = constant float32[4, 4] random(1)
    t = transpose(x) order=[1, 0, 2]
    flat = reshape(t) [5*n, 4]
    h = matmul(flat, w)
    rows = reshape(h) [5, n, 4]
    back = transpose(rows) order=[1, 0, 2]
    y = add(back, x)
    output y)")),
            "matmul");
}

TEST(Layout, OnlyTheRowThatIsReadIsComputed) {
  const std::string text = R"(
    x = input float32[n, 1, 5, 4]
    w = constant float32[4, 4] random(1)
    mixed = attention(x, x, x)
    rows = reshape(mixed) [n, 5, 4]
    h = matmul(rows, w)
    normal = normalize(h) axes=[2] epsilon=0.01
    y = slice(normal) axis=1 start=4 count=1
    output y
  )";
  EXPECT_EQ(node_of(optimized(text), "attention").outputs[0].shape[2], 1);
  EXPECT_EQ(node_of(optimized(text + "output h"), "attention").outputs[0].shape[2], 5);
}

TEST(Layout, OnAGpuATransposedConvBecomesAnOrdinaryOneWithAFilterForEachPhase) {
  for (const std::string how : {"strides=[2, 2]", "strides=[3, 1] pads_begin=[1, 0] pads_end=[-2, 1]",
                                "strides=[2, 5] pads_begin=[5, -1] pads_end=[0, 2]"}) {
    const Graph graph = optimized(fmt::format(R"(
      size h min=1 max=9
      x = input float32[n, h, 4, 2]
      w = constant float32[3, 4, 3, 2] random(1)
      b = constant float32[3] random(2)
      c = conv(x, w, b) {} transposed=true has_bias=true
      d = conv(x, w) {} transposed=true
      sum = add(c, d)
      y = relu(sum)
      output y)",
                                              how, how),
                                  {Device::Kind::cuda});
    EXPECT_FALSE(attributes_of<op::Conv>(graph).transposed) << how;
  }
}

TEST(Layout, OnAGpuAConvReadsAnImageFromBeforeItsUpsampling) {
  const Graph graph = optimized(R"(
    x = input float32[n, 3, 4, 2]
    w = constant float32[5, 3, 3, 2] random(1)
    up = reindex(x) [n, 6, 12, 2] source=[i0, i1/2, i2/3, i3]
    y = conv(up, w) pads_begin=[1, 0] pads_end=[1, 2] activation=relu
    output y)",
                                {Device::Kind::cuda});
  EXPECT_EQ(work_in(graph), "conv reindex");
  EXPECT_EQ(node_of(graph, "conv").inputs[1].shape(), (Dims{30, 2, 2, 2}));
}

TEST(Layout, LargeStridesDoNotMultiplyAConvsWeights) {
  for (const char* layer : {"up = reindex(x) [n, 32, 32, 2] source=[i0, i1/16, i2/16, i3]; y = conv(up, w)",
                            "y = conv(x, w) strides=[16, 16] transposed=true"}) {
    const Graph graph = optimized(
        fmt::format("x = input float32[n, 2, 2, 2]; w = constant float32[5, 3, 3, 2] random(1); {}; output y", layer),
        {Device::Kind::cuda});
    EXPECT_EQ(node_of(graph, "conv").inputs[1].shape(), (Dims{5, 3, 3, 2})) << layer;
  }
}

TEST(Layout, OnAGpuTheColumnsThatAGateCombinesAreNeighbours) {
  const Graph graph = optimized(R"(
    x = input float32[n, 8]
    w = constant float32[8, 32] random(1)
    b = constant float32[32] random(2)
    h = matmul(x, w, b) has_bias=true
    first = slice(h) axis=1 start=0 count=16
    second = slice(h) axis=1 start=16 count=16
    gate = gelu(second)
    y = mul(first, gate)
    output y)",
                                {Device::Kind::cuda, Precision::bf16});
  EXPECT_NE(to_string(graph).find("i1/4*8"), std::string::npos) << to_string(graph);
}

TEST(Layout, AConcatTakesBothHalvesOfASplitAsOnePart) {
  const Graph graph = optimized(R"(
    x = input float32[n, 8]
    first = slice(x) axis=1 start=0 count=4
    second = slice(x) axis=1 start=4 count=4
    third = exp(second)
    y = concat(first, second, third) axis=1
    output y)");
  EXPECT_EQ(node_of(graph, "concat").inputs.size(), 2);
}

TEST(Layout, NarrowGroupsAreMergedForTensorCores) {
  const Graph graph = optimized(R"(
    x = input float32[n, 3, 3, 64]
    w = constant float32[32, 2, 1, 4] random(1)
    y = conv(x, w) groups=16
    output y)",
                                {Device::Kind::cuda, Precision::bf16});
  EXPECT_EQ(attributes_of<op::Conv>(graph).groups, 2);
}

TEST(Layout, PatchesAreMultiplied) {
  const Graph graph = optimized(R"(
    image = input float32[n, 3, 5, 6]
    w = constant float32[4, 2, 3, 3] random(1)
    x = transpose(image) order=[0, 2, 3, 1]
    y = conv(x, w) strides=[2, 3]
    output y)");
  EXPECT_EQ(work_in(graph), "reindex matmul");
}

}  // namespace
}  // namespace ingot::test
