#include "inspect/row_independence.h"

#include <gmock/gmock.h>

#include "compile/optimize.h"
#include "graph/text/text.h"
#include "models/models.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

constexpr const char* mixing = "may mix the rows";
constexpr const char* counting = "the size of the batch";

/// For statements that make `y` from `x`.
std::string obstacle_in(const std::string& statements) {
  return why_unbatchable(parse_graph("x = input float32[n, 4]\n" + statements + "\noutput y"));
}

TEST(RowIndependence, HoldsForTheWellKnownModels) {
  for (const Graph& graph : {small_resnet(), small_yolo(), small_swin(), small_vit(2), small_bert(2)}) {
    EXPECT_EQ(why_unbatchable(graph), "");
    EXPECT_EQ(why_unbatchable(passes::optimize(graph, {Device::Kind::cpu, Precision::fp32})), "");
  }
}

TEST(RowIndependence, MovementMustKeepEachElementInItsRow) {
  EXPECT_EQ(obstacle_in("y = reindex(x) [n, 4] source=[i0, 3 - i1]"), "");
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[n - 1 - i0, i1]"), HasSubstr(mixing));
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[(i0 + 1)%n, i1]"), HasSubstr(mixing));
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[0, i1]"), HasSubstr(mixing));
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[i0/2*2, i1]"), HasSubstr(mixing));
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[i0 - 1, i1] guards=[i0 - 1]"), HasSubstr(mixing));
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[i0, (i0 + i1)%4]"), HasSubstr(mixing));
  EXPECT_THAT(obstacle_in("y = reindex(x) [n, 4] source=[i0, i1] guards=[99 - i0]"), HasSubstr(counting));
  EXPECT_THAT(obstacle_in("t = transpose(x) order=[1, 0]\ny = reshape(t) [n, 4]"), HasSubstr(mixing));
}

TEST(RowIndependence, RowsAreFollowedThroughMergedAxes) {
  const std::string merged = "f = reshape(x) [n*2, 2]\n", back = "\ny = reshape(s) [n, 4]";
  EXPECT_EQ(obstacle_in(merged + "s = softmax(f) axis=1" + back), "");
  EXPECT_THAT(obstacle_in(merged + "s = softmax(f) axis=0" + back), HasSubstr(mixing));
  // What is read as [2, n] holds halves of two rows side by side.
  EXPECT_THAT(obstacle_in("f = reshape(x) [2, n*2]\ns = softmax(f) axis=0" + back), HasSubstr(mixing));
}

TEST(RowIndependence, APatternMayRepeatWithEachRowButNotAcrossThem) {
  const auto with_period = [](const std::string& period) {
    return obstacle_in("f = reshape(x) [n*4]\np = iota float32[n*4] value=i0%" + period +
                       "\nm = mul(f, p)\nc = concat(m, f) axis=0\ny = reindex(c) [n, 4] source=[i0*4 + i1]");
  };
  EXPECT_EQ(with_period("2"), "");
  EXPECT_THAT(with_period("3"), HasSubstr(counting));
}

TEST(RowIndependence, RowsMayBeAMatMulsRowsOrColumnsButNotItsK) {
  const std::string operands = "w = constant float32[4, 4] random(1)\nt = transpose(x) order=[1, 0]\n";
  EXPECT_EQ(obstacle_in(operands + "p = matmul(w, t)\ny = transpose(p) order=[1, 0]"), "");
  EXPECT_THAT(obstacle_in(operands + "g = matmul(t, x)\ny = matmul(x, g)"), HasSubstr(mixing));
}

TEST(RowIndependence, AConvolutionOrAttentionMayNotRunAlongTheBatch) {
  EXPECT_THAT(obstacle_in(R"(s = reshape(x) [1, n, 4]
      w = constant float32[4, 3, 4] random(1)
      c = conv(s, w) strides=[1] dilations=[1] pads_begin=[1] pads_end=[1] groups=1
      y = reshape(c) [n, 4])"),
              HasSubstr(mixing));
  const auto attention_over = [](const std::string& shape) {
    return obstacle_in("s = reshape(x) " + shape + "\na = attention(s, s, s)\ny = reshape(a) [n, 4]");
  };
  EXPECT_EQ(attention_over("[n, 1, 2, 2]"), "");
  EXPECT_THAT(attention_over("[1, 1, n, 4]"), HasSubstr(mixing));
}

TEST(RowIndependence, SubscriptsMayNotChooseTheRow) {
  const std::string subscripts = "at = cast(x) int64\n";
  EXPECT_EQ(obstacle_in(subscripts + "y = gather(x, at) source=[i0, d0]"), "");
  EXPECT_THAT(obstacle_in(subscripts + "y = gather(x, at) source=[d0, i1]"), HasSubstr(mixing));
  EXPECT_EQ(obstacle_in(subscripts + "y = scatter(x, x, at) target=[i0, d0]"), "");
  EXPECT_THAT(obstacle_in(subscripts + "y = scatter(x, x, at) target=[d0, i1]"), HasSubstr(mixing));
}

TEST(RowIndependence, ALoopIsProvedOverAllItsTrips) {
  // `b` reaches the result only through `a`, a trip later.
  const auto loop = [](const std::string& trips, const std::string& axis) {
    return obstacle_in("most = iota int64[] value=" + trips + R"(
        go = full bool[] value=1
        y, z = loop(most, go, x, x) float32[n, 4], float32[n, 4] carried=2 body={
          trip = input int64[]
          more = input bool[]
          a = input float32[n, 4]
          b = input float32[n, 4]
          sum = add(a, b)
          next = softmax(b) axis=)" +
                       axis + "\noutput more\noutput sum\noutput next\n}");
  };
  EXPECT_EQ(loop("3", "1"), "");
  EXPECT_THAT(loop("3", "0"), HasSubstr(mixing));
  EXPECT_THAT(loop("n", "1"), HasSubstr(counting));
}

TEST(RowIndependence, NoRowMayDecideASize) {
  EXPECT_THAT(obstacle_in(R"(m = reduce(x) reduction=max axes=[0, 1]
      k = cast(m) int64
      s = reshape(k) []
      size used min=1 max=4
      read_size(s) defines=[used]
      e = slice(x) axis=1 start=0 count=used step=1
      y = reduce(e) reduction=sum axes=[1])"),
              HasSubstr(mixing));
}

}  // namespace
}  // namespace ingot::test
