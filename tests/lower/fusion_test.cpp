#include "base/error.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "lower/lowered.h"
#include "support/run_program.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Fusion, MapsAndMovementAreOneKernel) {
  const Program program = lowered(R"(
    x = input float32[n, 6]
    b = input float32[6]
    wide = broadcast(b) [n, 6]
    sum = add(x, wide)
    t = transpose(sum) order=[1, 0]
    y = tanh(t)
    output y)");
  EXPECT_EQ(steps_of(program), R"(
b2[6, n] = kernel(b0[n, 6], b1[6]) rows [6, n]
  r0: float32 = in0[i0 + i1*6]
  r1: float32 = in1[i0]
  r2: float32 = add(r0, r1)
  r3: float32 = tanh(r2)
  out0[n*i0 + i1] = r3
)");
}

TEST(Fusion, ASoftmaxIsOneRowKernel) {
  EXPECT_EQ(steps_of(lowered("x = input float32[n, 3, m] \n y = softmax(x) axis=2 \n output y")), R"(
b1[n, 3, m] = row kernel(b0[n, 3, m]) rows [n*3] columns [m]
  r0: float32 = in0[m*i0 + i1]
  r1: float32 = fold max(r0)
  r2: float32 = sub(r0, r1)
  r3: float32 = exp(r2)
  r4: float32 = 1.0
  r5: float32 = fold sum(r3)
  r6: float32 = div(r4, r5)
  r7: float32 = mul(r3, r6)
  out0[m*i0 + i1] = r7
)");
}

TEST(Fusion, EmbeddingsAreGatheredInsideTheirLayerNorm) {
  const Program program = lowered(R"(
    words = input int64[n, m]
    types = input int64[n, m]
    word_table = constant float32[8, 4] random(1)
    type_table = constant float32[8, 4] random(2)
    w = reindex(words) [n, m, 4] source=[i0, i1]
    t = reindex(types) [n, m, 4] source=[i0, i1]
    a = gather(word_table, w) source=[d0, i2]
    b = gather(type_table, t) source=[d0, i2]
    sum = add(a, b)
    y = normalize(sum) axes=[2] epsilon=0.01
    output y)");
  EXPECT_EQ(kinds_of(program), "row kernel");
  EXPECT_THAT(steps_of(program), HasSubstr("rows [n*m] columns [4]\n  r0: int64 = in0[i0]\n  d1 = r0 below 8\n"));
}

TEST(Fusion, AResidualIsStoredByTheLayerNormThatFollowsIt) {
  const Program program = lowered(R"(
    x = input float32[n, 4]
    h = input float32[n, 4]
    w = constant float32[4, 4] random(1)
    sum = add(x, h)
    normal = normalize(sum) axes=[1] epsilon=0.01
    y = matmul(normal, w, sum) residual=after_activation
    output y)");
  EXPECT_EQ(kinds_of(program), "row kernel, matmul");
  EXPECT_EQ(program.steps[0].outputs.size(), 2);
}

TEST(Fusion, ShiftedWindowsAreRowPermutationsOfLayerNorms) {
  const Program program = lowered(R"(
    patches = input float32[n, 6, 6, 4]
    w = constant float32[4, 4] random(1)
    x = normalize(patches) axes=[3] epsilon=0.01
    normal = normalize(x) axes=[3] epsilon=0.01
    rolled = reindex(normal) [n, 6, 6, 4] source=[i0, (i1 + 1)%6, (i2 + 1)%6, i3]
    cut = reshape(rolled) [n, 2, 3, 2, 3, 4]
    sorted = transpose(cut) order=[0, 1, 3, 2, 4, 5]
    windows = reshape(sorted) [n*4, 9, 4]
    mixed = matmul(windows, w)
    apart = reshape(mixed) [n, 2, 2, 3, 3, 4]
    back = transpose(apart) order=[0, 1, 3, 2, 4, 5]
    image = reshape(back) [n, 6, 6, 4]
    unrolled = reindex(image) [n, 6, 6, 4] source=[i0, (i1 + 5)%6, (i2 + 5)%6, i3]
    sum = add(x, unrolled)
    again = normalize(sum) axes=[3] epsilon=0.01
    y = matmul(again, w, sum) residual=after_activation
    output y)");
  EXPECT_EQ(kinds_of(program), "row kernel, matmul, row kernel, matmul");
}

TEST(Fusion, AGroupNormSplitsTheChannelsIntoRowsAndColumns) {
  const Program program = lowered(R"(
    x = input float32[n, 5, 6]
    scale = constant float32[6] random(1)
    groups = reshape(x) [n, 5, 2, 3]
    normal = normalize(groups) axes=[1, 3] epsilon=0.01
    flat = reshape(normal) [n, 5, 6]
    wide = broadcast(scale) [n, 5, 6]
    y = mul(flat, wide)
    output y)");
  EXPECT_EQ(kinds_of(program), "row kernel");
  EXPECT_THAT(steps_of(program), HasSubstr("rows [n, 2] columns [5, 3]"));
}

TEST(Fusion, RowsThatAnotherFoldCrossesStoreOnlyTheirStatistics) {
  const Program program = lowered(R"(
    x = input float32[n, 5, 4]
    normal = normalize(x) axes=[2] epsilon=0.01
    y = reduce(normal) reduction=sum axes=[1]
    output y)");
  ASSERT_EQ(kinds_of(program), "row kernel, row kernel");
  for (const View& view : program.steps[0].outputs) EXPECT_EQ(shape_text(view.shape), "[n, 5, 1]");
}

TEST(Fusion, ZeroPaddingTakesNoInstructionButTheLoad) {
  const Program program = lowered(R"(
    x = input int8[3]
    wide = cast(x) float32
    y = reindex(wide) [8] source=[i0] guards=[2 - i0] fill=0
    output y)");
  EXPECT_EQ(steps_of(program), R"(
b1[8] = kernel(b0[3]) rows [8]
  r0: int8 = in0[i0] if -i0 + 2 >= 0
  r1: float32 = cast(r0)
  out0[i0] = r1
)");
}

TEST(Fusion, APaddedPoolIsOneKernelWithGuardedLoads) {
  const Program program = lowered(R"(
    x = input float32[n, 6, 4]
    positive = relu(x)
    windows = reindex(positive) [n, 3, 4, 3] source=[i0, i1*2 + i3 - 1, i2] guards=[i1*2 + i3 - 1] fill=-inf
    peak = reduce(windows) reduction=max axes=[3]
    y = reshape(peak) [n, 3, 4]
    output y)");
  EXPECT_EQ(kinds_of(program), "row kernel");
  EXPECT_THAT(steps_of(program), HasSubstr("if i1*2 + i3 - 1 >= 0"));
}

TEST(Fusion, UpsamplingAndConcatAreOneKernelWithoutDivision) {
  const Program program = lowered(R"(
    small = input float32[n, 2, 2, 3]
    large = input float32[n, 4, 4, 5]
    up = reindex(small) [n, 4, 4, 3] source=[i0, i1/2, i2/2, i3]
    y = concat(up, large) axis=3
    output y)");
  EXPECT_EQ(kinds_of(program), "kernel");
  EXPECT_THAT(steps_of(program), Not(HasSubstr("/")));
}

TEST(Fusion, ACheapMapIsRecomputedUnderABroadcastButACostlyOneIsNot) {
  const auto with = [](std::string_view function) {
    return lowered(fmt::format(R"(
      x = input float32[n, 8]
      s = input float32[8]
      gate = {}(s)
      wide = broadcast(gate) [n, 8]
      y = mul(x, wide)
      output y)",
                               function));
  };
  EXPECT_EQ(kinds_of(with("neg")), "kernel");
  EXPECT_EQ(kinds_of(with("erf")), "kernel, kernel");
}

TEST(Fusion, ACostlyMapIsComputedOnceForSeveralReaders) {
  const Program program = lowered(R"(
    x = input float32[4, 8]
    e = erf(x)
    rows = reduce(e) reduction=sum axes=[1]
    columns = reduce(e) reduction=sum axes=[0]
    output rows
    output columns)");
  EXPECT_EQ(kinds_of(program), "row kernel, row kernel");
  EXPECT_THAT(describe(program.steps[1]), Not(HasSubstr("erf")));
}

TEST(Fusion, SiblingsShareAKernelAndTheirCommonWork) {
  const Program program = lowered(R"(
    x = input float32[n]
    angle = mul(x, 3)
    s = sin(angle)
    c = cos(angle)
    output s
    output c)");
  EXPECT_EQ(steps_of(program), R"(
b1[n], b2[n] = kernel(b0[n]) rows [n]
  r0: float32 = in0[i0]
  r1: float32 = 3.0
  r2: float32 = mul(r0, r1)
  r3: float32 = sin(r2)
  out0[i0] = r3
  r5: float32 = cos(r2)
  out1[i0] = r5
)");
}

TEST(Fusion, AKernelDoesNotStoreWhatItsOwnOperandNeeds) {
  const Program program = lowered(R"(
    x = input float32[4, 4]
    e = erf(x)
    h = matmul(e, x)
    y = add(e, h)
    output y)");
  EXPECT_EQ(kinds_of(program), "kernel, matmul, kernel");
}

TEST(Fusion, ASubscriptBeneathPaddingRaisesNoFault) {
  // Where the padding is, the subscripts' loads give 0, which the subtraction takes out of range.
  const Graph graph = parse_graph(R"(
    table = input float32[4]
    ids = input int64[2]
    where = sub(ids, 1)
    found = gather(table, where) source=[d0]
    y = reindex(found) [4] source=[i0 - 1] guards=[i0 - 1, 2 - i0] fill=9
    output y)");
  const Program program = lower(graph, Device::Kind::cpu);
  EXPECT_EQ(kinds_of(program), "kernel");
  std::vector<Tensor> inputs = {Tensor::from<float>({4}, {1, 2, 3, 4}), Tensor::from<int64_t>({2}, {4, 1})};
  EXPECT_TRUE(close_to(run_program(program, inputs)[0], Tensor::from<float>({4}, {9, 4, 1, 9})));
  inputs[1] = Tensor::from<int64_t>({2}, {5, 1});
  EXPECT_TRUE(fails_with(Code::invalid_argument, "subscript", [&] { run_program(program, inputs); }));
}

TEST(Fusion, AnEmptyRowLoadsNothing) {
  const Graph graph = parse_graph(R"(
    x = input float32[3, n]
    first = reindex(x) [3, min(n, 1)*2] source=[i0, i1/2]
    y = reduce(first) reduction=sum axes=[1]
    output y)");
  const Tensor empty(DataType::float32, {3, 0});
  EXPECT_TRUE(
      close_to(run_program(lower(graph, Device::Kind::cpu), {&empty, 1})[0], Tensor(DataType::float32, {3, 1})));
}

TEST(Fusion, KernelsHaveBoundedSize) {
  std::string text = "v0 = input float32[3]\n";
  for (int k = 1; k <= 300; ++k) {
    text += fmt::format("x{0} = input float32[3] \n s{0} = sin(v{1}) \n v{0} = add(s{0}, x{0})\n", k, k - 1);
  }
  const Program program = lowered(text + "output v300");
  EXPECT_LE(program.steps.size(), 15);
  for (const Step& step : program.steps) {
    EXPECT_LE(step.inputs.size(), 24);
    EXPECT_LE(std::get<kernel::Kernel>(step.work).body.size(), 200);
  }
}

}  // namespace
}  // namespace ingot::test
