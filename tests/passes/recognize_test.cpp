#include "passes/optimized.h"

namespace ingot::test {
namespace {

/// The statements that make `name` the mean of `x` along its rows, broadcast back.
std::string row_mean(const std::string& name, const std::string& x) {
  return fmt::format(R"(
    {0}_sum = reduce({1}) reduction=sum axes=[1]
    {0}_narrow = div({0}_sum, 6)
    {0} = broadcast({0}_narrow) [n, 6]
  )",
                     name, x);
}

TEST(Normalize, FindsLayerNormalization) {
  const Graph graph = optimized("x = input float32[n, 6]" + row_mean("mean", "x") + R"(
    centred = sub(x, mean)
    squares = pow(centred, 2))" +
                                row_mean("variance", "squares") + R"(
    guarded = add(variance, 0.001)
    deviation = sqrt(guarded)
    y = div(centred, deviation)
    output y)");
  EXPECT_EQ(work_in(graph), "normalize");
  EXPECT_EQ(attributes_of<op::Normalize>(graph), (op::Normalize{{1}, 0.001F, true}));
}

TEST(Normalize, FindsAVarianceFromTwoMoments) {
  EXPECT_EQ(work_in(optimized("x = input float32[n, 6]\n squares = mul(x, x)" + row_mean("mean", "x") +
                              row_mean("second", "squares") + R"(
    first = mul(mean, mean)
    difference = sub(second, first)
    variance = max(0, difference)
    guarded = add(variance, 0.001)
    factor = rsqrt(guarded)
    centred = sub(x, mean)
    y = mul(centred, factor)
    output y)")),
            "normalize");
}

TEST(Normalize, FindsRmsNormalizationOverADynamicAxis) {
  const Graph graph = optimized(R"(
    x = input float32[2, n]
    squares = mul(x, x)
    total = reduce(squares) reduction=sum axes=[1]
    size = iota int64[2, 1] value=n
    count = cast(size) float32
    mean = div(total, count)
    guarded = add(0.25, mean)
    root = sqrt(guarded)
    factor = div(1, root)
    wide = broadcast(factor) [2, n]
    y = mul(wide, x)
    output y)");
  EXPECT_EQ(work_in(graph), "normalize");
  EXPECT_FALSE(attributes_of<op::Normalize>(graph).centered);
}

TEST(Normalize, RefusesAStatisticOfOtherRowsOrAnotherCount) {
  for (const auto& [divisor, source] : {std::pair("4", "[i1, 0]"), std::pair("3", "[i0, 0]")}) {
    const Graph graph = optimized(fmt::format(R"(
      x = input float32[4, 4]
      squares = mul(x, x)
      total = reduce(squares) reduction=sum axes=[1]
      mean = div(total, {})
      root = sqrt(mean)
      wide = reindex(root) [4, 4] source={}
      y = div(x, wide)
      output y)",
                                              divisor, source));
    EXPECT_EQ(work_in(graph).find("normalize"), std::string::npos);
  }
}

TEST(Softmax, IsFoundWithAndWithoutTheMaximum) {
  for (const char* argument : {"shifted", "x"}) {
    EXPECT_EQ(work_in(optimized(fmt::format(R"(
      x = input float32[n, 5]
      largest = reduce(x) reduction=max axes=[0]
      wide = broadcast(largest) [n, 5]
      shifted = sub(x, wide)
      e = exp({})
      total = reduce(e) reduction=sum axes=[0]
      totals = broadcast(total) [n, 5]
      y = div(e, totals)
      output y)",
                                            argument))),
              "softmax");
  }
}

std::string work_of_function(const std::string& statements) {
  return work_in(optimized("x = input float32[32]\n" + statements + "\n output y"));
}

TEST(Gelu, IsFoundInAnyOrder) {
  const std::string gate = "a = div(x, 1.4142135)\n e = erf(a)\n g = add(e, 1)\n";
  EXPECT_EQ(work_of_function(gate + "p = mul(x, g)\n y = mul(p, 0.5)"), "gelu");
  EXPECT_EQ(work_of_function(gate + "p = mul(0.5, g)\n y = mul(x, p)"), "gelu");
  EXPECT_EQ(work_of_function(gate + "h = div(x, 2)\n p = mul(h, e)\n y = add(h, p)"), "gelu");
  EXPECT_EQ(work_of_function(gate + "p = mul(x, g)\n y = mul(p, 0.51)"), "mul erf add mul mul");
}

TEST(Gelu, IsFoundInItsTanhForms) {
  const std::string rest = "t = tanh(inner)\n g = add(1, t)\n h = mul(x, 0.5)\n y = mul(h, g)";
  EXPECT_EQ(
      work_of_function("c = pow(x, 3)\n d = mul(c, 0.044715)\n s = add(x, d)\n inner = mul(s, 0.79788456)\n" + rest),
      "gelu_tanh");
  EXPECT_EQ(work_of_function("a = mul(x, 0.044715)\n b = mul(a, x)\n c = add(b, 1)\n d = mul(x, 0.79788456)\n"
                             "inner = mul(d, c)\n" +
                             rest),
            "gelu_tanh");
}

}  // namespace
}  // namespace ingot::test
