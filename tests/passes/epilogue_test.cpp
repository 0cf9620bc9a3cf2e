#include "passes/optimized.h"

namespace ingot::test {
namespace {

using Kind = Activation::Kind;

/// `rest` turns `h`, a MatMul's result with the shape of `x`, into `y`.
Graph after_matmul(const std::string& rest) {
  return optimized(R"(
    x = input float32[n, 8]
    w = constant float32[8, 8] random(1)
    h = matmul(x, w)
  )" + rest + "\n output y");
}

TEST(Epilogue, AResidualBlockIsOneConv) {
  const Graph graph = optimized(R"(
    x = input float32[n, 5, 5, 4]
    w = constant float32[4, 3, 3, 2] random(1)
    scale = constant float32[4] random(2)
    shift = constant float32[4] random(3)
    c = conv(x, w) pads_begin=[1, 1] pads_end=[1, 1] groups=2
    t = transpose(c) order=[0, 3, 1, 2]
    scales = reindex(scale) [n, 4, 5, 5] source=[i1]
    shifts = reindex(shift) [n, 4, 5, 5] source=[i1]
    centred = sub(t, shifts)
    scaled = mul(scales, centred)
    skip = transpose(x) order=[0, 3, 1, 2]
    total = add(skip, scaled)
    active = relu(total)
    y = transpose(active) order=[0, 2, 3, 1]
    output y)");
  EXPECT_EQ(work_in(graph), "conv");
  EXPECT_EQ(attributes_of<op::Conv>(graph).epilogue,
            (Epilogue{true, {Kind::relu}, Epilogue::Residual::before_activation}));
}

TEST(Epilogue, TakesEachActivationHoweverItIsSpelled) {
  const std::vector<std::pair<std::string, Activation>> cases = {
      {"y = max(h, 0)", {Kind::relu}},
      {"y = tanh(h)", {Kind::tanh}},
      {"a = relu(h)\n y = min(a, 0.5)", {Kind::clip, 0, 0.5F}},
      {"a = min(h, 1)\n y = max(a, -0.5)", {Kind::clip, -0.5F, 1}},
      {"a = less(h, 0)\n b = mul(h, 0.25)\n y = select(a, b, h)", {Kind::leaky_relu, 0.25F}},
      {"a = less(0, h)\n b = mul(0.25, h)\n y = select(a, h, b)", {Kind::leaky_relu, 0.25F}},
      {"a = mul(h, 0.25)\n y = max(a, h)", {Kind::leaky_relu, 0.25F}},
      {"a = sigmoid(h)\n y = mul(a, h)", {Kind::silu}},
      {"a = add(h, 3)\n b = max(a, 0)\n c = min(b, 6)\n d = mul(h, c)\n y = div(d, 6)", {Kind::hard_swish}},
      {"a = mul(h, 0.16666667)\n b = add(a, 0.5)\n c = min(b, 1)\n d = max(c, 0)\n y = mul(h, d)", {Kind::hard_swish}},
      {"a = mul(h, 0.70710678)\n b = erf(a)\n c = add(b, 1)\n d = mul(h, c)\n y = mul(d, 0.5)", {Kind::gelu}},
  };
  for (const auto& [text, activation] : cases) {
    const Graph graph = after_matmul(text);
    EXPECT_EQ(work_in(graph), "matmul") << text;
    EXPECT_EQ(attributes_of<op::MatMul>(graph).epilogue.activation, activation) << text;
  }
}

TEST(Epilogue, ReachesAcrossReshapes) {
  const Graph graph = after_matmul(R"(
    bias = constant float32[2, 4] random(2)
    r = reshape(h) [n, 2, 4]
    biases = broadcast(bias) [n, 2, 4]
    biased = add(r, biases)
    active = gelu(biased)
    flat = reshape(active) [n*8]
    skip = reshape(x) [n*8]
    y = add(flat, skip))");
  EXPECT_EQ(work_in(graph), "matmul");
  EXPECT_EQ(attributes_of<op::MatMul>(graph).epilogue,
            (Epilogue{true, {Kind::gelu}, Epilogue::Residual::after_activation}));
}

TEST(Epilogue, LeavesAResultThatOthersRead) {
  EXPECT_EQ(work_in(after_matmul("a = relu(h)\n b = mul(h, 2)\n y = sub(a, b)")), "matmul relu mul sub");
  EXPECT_EQ(work_in(after_matmul("a = sigmoid(h)\n output a\n y = mul(a, h)")), "matmul sigmoid mul");
}

TEST(Epilogue, LeavesAScaleThatIsNotFiniteOrNotByChannel) {
  EXPECT_EQ(work_in(after_matmul("y = div(h, 0)")), "matmul div");
  EXPECT_EQ(work_in(after_matmul("rows = iota float32[n, 8] value=i0\n y = mul(h, rows)")), "matmul iota mul");
}

TEST(Epilogue, AResidualOfOneRowIsNotMistakenForABias) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[1, 8]
    w = constant float32[8, 8] random(1)
    bias = constant float32[8] random(2)
    h = matmul(x, w, bias) has_bias=true
    y = add(h, x)
    output y)")),
            "matmul");
}

TEST(Epilogue, OnlyOneOfTwoLayersFusesTheirSum) {
  EXPECT_EQ(work_in(after_matmul("e = exp(x)\n g = matmul(e, w)\n s = add(h, g)\n y = relu(s)")), "matmul exp matmul");
}

TEST(NormScales, GoIntoTheOneMatMulThatReadsThem) {
  const std::string text = R"(
    x = input float32[n, 4, 8]
    scale = constant float32[8] random(1)
    shift = constant float32[8] random(2)
    w = constant float32[8, 3] random(3)
    normal = normalize(x) axes=[2] epsilon=0.001
    scales = broadcast(scale) [n, 4, 8]
    shifts = broadcast(shift) [n, 4, 8]
    scaled = mul(scales, normal)
    shifted = add(scaled, shifts)
    rolled = reindex(shifted) [n, 4, 8] source=[i0, (i1 + 1)%4, 7 - i2]
    y = matmul(rolled, w)
    output y
  )";
  EXPECT_EQ(work_in(optimized(text, {Device::Kind::cuda})), "normalize reindex matmul");
  EXPECT_EQ(work_in(optimized(text + "output shifted", {Device::Kind::cuda})), "normalize mul add reindex matmul");
}

TEST(Merging, AGateLeavesItsActivationToTheProductOfThePair) {
  EXPECT_EQ(
      work_in(after_matmul("u = constant float32[8, 8] random(2)\n g = matmul(x, u)\n a = gelu(g)\n y = mul(h, a)")),
      "matmul reindex reindex gelu mul");
}

TEST(Merging, MatMulsOfOneInputBecomeOne) {
  const Graph graph = after_matmul(R"(
    u = constant float32[8, 8] random(2)
    bias = constant float32[8] random(3)
    ut = transpose(u) order=[1, 0]
    g = matmul(x, ut, bias) has_bias=true
    y = mul(h, g))");
  EXPECT_EQ(work_in(graph), "matmul reindex reindex mul");
}

}  // namespace
}  // namespace ingot::test
