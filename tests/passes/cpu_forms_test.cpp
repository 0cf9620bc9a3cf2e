// The rewrites that give slow operators a form that the CPU runs fast.

#include <gmock/gmock.h>

#include "passes/optimized.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(TransposedConvs, BecomeAGemmWhateverTheirWindows) {
  for (const char* source :
       {"x = input float32[n, 4, 5, 6]", "p = input float32[n, 6, 4, 5]\nx = transpose(p) order=[0, 2, 3, 1]"}) {
    for (const auto& [weights, attributes] :
         {std::pair("2, 2, 6", "strides=[2, 2]"),
          {"3, 4, 6", "strides=[2, 3] pads_begin=[1, 0] pads_end=[-1, 2] activation=relu"},
          {"1, 3, 6", "strides=[3, 2] dilations=[1, 4] pads_begin=[-2, 1]"},
          {"3, 3, 3", "groups=2 pads_begin=[1, 1]"},
          {"4, 4, 1", "groups=6 strides=[2, 2]"}}) {
      const Graph graph = optimized(fmt::format(R"(
        {}
        w = constant float32[12, {}] random(1)
        b = constant float32[12] random(2)
        y = conv(x, w, b) has_bias=true transposed=true {}
        output y)",
                                                source, weights, attributes));
      EXPECT_THAT(work_in(graph), Not(HasSubstr("conv")));
    }
  }
}

TEST(ScatteredRows, AreScatteredAsNumbersAndTheLastWins) {
  const std::vector<Tensor> inputs = {random_tensor(DataType::float32, {2, 5, 8}, 1),
                                      random_tensor(DataType::float32, {2, 3, 8}, 2),
                                      Tensor::from<int64_t>({3}, {4, 1, 4})};
  const Graph graph = optimized(R"(
    x = input float32[2, 5, 8]
    u = input float32[2, 3, 8]
    i = input int64[3]
    rows = reindex(i) [2, 3, 8] source=[i1]
    y = scatter(x, u, rows) target=[i0, d0, i2]
    output y)",
                                {}, inputs);
  EXPECT_EQ(node_of(graph, "scatter").outputs[0].shape, Dims({2, 5}));
}

std::string neck(std::string_view upsampling) {
  return fmt::format(R"(
    small = input float32[1, 2, 2, 64]
    skip = input float32[1, 4, 4, 8]
    {}
    x = concat(skip, large) axis=3
    w = constant float32[16, 1, 1, 72] random(1)
    b = constant float32[16] random(2)
    y = conv(x, w, b) has_bias=true activation=silu
    output y)",
                     upsampling);
}

TEST(Projections, MoveAheadOfAnUpsampling) {
  for (const char* upsampling : {"large = reindex(small) [1, 4, 4, 64] source=[0, i1/2, i2/2, i3]", R"(
         share = constant float32[4, 2] random(3)
         above = reindex(small) [1, 4, 2, 64] source=[0, i1/3, i2, i3]
         below = reindex(small) [1, 4, 2, 64] source=[0, (i1 + 2)/3, i2, i3]
         p = reindex(share) [1, 4, 2, 64] source=[i1, 0]
         q = reindex(share) [1, 4, 2, 64] source=[i1, 1]
         first = mul(above, p)
         second = mul(q, below)
         tall = add(first, second)
         large = reindex(tall) [1, 4, 4, 64] source=[0, i1, i2/2, i3])"}) {
    const Graph graph = optimized(neck(upsampling));
    EXPECT_EQ(node_of(graph, "matmul").outputs[0].shape, Dims({1, 2, 2, 16}));
    EXPECT_EQ(node_of(graph, "conv").inputs[0].shape(), Dims({1, 4, 4, 8}));
  }
}

TEST(Projections, StayBehindWhatTreatsChannelsDifferently) {
  const Graph graph = optimized(neck(R"(
    repeated = reindex(small) [1, 4, 4, 64] source=[0, i1/2, i2/2, i3]
    gate = input float32[1, 4, 4, 64]
    large = mul(repeated, gate))"));
  EXPECT_THAT(work_in(graph), Not(HasSubstr("matmul")));
}

TEST(MaxPools, TakeOneAxisAtATimeWhereThatSavesReads) {
  const auto work_for = [](bool is_channels_last, int taps, int stride) {
    const int pad = taps / 2, size = (9 + 2 * pad - taps) / stride + 1;
    return work_in(
        optimized(fmt::format(R"(
      {0}
      w = reindex(x) [n, 3, {1}, {1}, {2}, {2}] source=[i0, i1, i2*{3} + i4 - {4}, i3*{3} + i5 - {4}] guards=[i2*{3} + i4 - {4}, {5} - i2*{3} - i4, i3*{3} + i5 - {4}, {5} - i3*{3} - i5] fill=-inf
      y = reduce(w) reduction=max axes=[4, 5]
      output y)",
                              is_channels_last ? "p = input float32[n, 9, 9, 3]\nx = transpose(p) order=[0, 3, 1, 2]"
                                               : "x = input float32[n, 3, 9, 9]",
                              size, taps, stride, pad, 8 + pad)));
  };
  EXPECT_EQ(work_for(true, 5, 1), "reindex reduce reindex reduce transpose");
  EXPECT_EQ(work_for(false, 3, 2), "reindex reduce reindex reduce");
  EXPECT_EQ(work_for(true, 3, 2), "reindex reduce transpose");
  EXPECT_EQ(work_for(false, 2, 2), "reindex reduce");
}

TEST(GlobalPools, AreReducedInTwoStages) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[1, 12, 10, 24]
    y = reduce(x) reduction=sum axes=[1, 2]
    output y)")),
            "reduce reduce");
}

}  // namespace
}  // namespace ingot::test
