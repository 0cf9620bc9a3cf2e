#include <algorithm>

#include "base/error.h"
#include "lower/lowered.h"

namespace ingot::test {
namespace {

TEST(Steps, AttentionReadsSlicesOfOneMatMulAndWritesTokenByToken) {
  const Program program = lowered(R"(
    x = input float32[n, m, 6]
    mask = input float32[n, 1, 1, m]
    w = constant float32[6, 18] random(1)
    out = constant float32[6, 6] random(2)
    qkv = matmul(x, w)
    q = reindex(qkv) [n, 2, m, 3] source=[i0, i2, i1*3 + i3]
    k = reindex(qkv) [n, 2, m, 3] source=[i0, i2, i1*3 + i3 + 6]
    v = reindex(qkv) [n, 2, m, 3] source=[i0, i2, i1*3 + i3 + 12]
    bias = broadcast(mask) [n, 2, m, m]
    heads = attention(q, k, v, bias) has_bias=true
    tokens = transpose(heads) order=[0, 2, 1, 3]
    flat = reshape(tokens) [n*m, 6]
    h = matmul(flat, out)
    y = reshape(h) [n, m, 6]
    output y)");
  ASSERT_EQ(kinds_of(program), "matmul, attention, matmul");
  const Step& attention = program.steps[1];
  EXPECT_EQ(shape_text(program.steps[0].outputs[0].shape), "[1, n*m, 18]");
  EXPECT_EQ(shape_text(attention.inputs[2].strides), "[m*18, 3, 18, 1]");
  EXPECT_EQ(attention.inputs[2].offset, 12);
  EXPECT_EQ(shape_text(attention.inputs[3].strides), "[m, 0, 0, 1]");
  EXPECT_EQ(shape_text(attention.outputs[0].strides), "[m*6, 3, 6, 1]");
  EXPECT_EQ(program.steps[2].outputs[0].buffer, program.outputs[0]);
}

TEST(Steps, OnAGpuAttentionComputesAMaskOrAFactoredBiasItself) {
  const auto kinds_with = [](const std::string& bias) {
    return kinds_of(lowered(R"(
      q = input float32[n, 2, 16, 3]
      k = input float32[n, 2, 16, 3]
      )" + bias + R"(
      first = attention(q, k, k, bias) has_bias=true
      y = attention(first, k, k, bias) has_bias=true
      output y)",
                            Device::Kind::cuda));
  };
  EXPECT_EQ(kinds_with(R"(
    keep = input boolean[n, 16]
    kept = reindex(keep) [n, 2, 16, 16] source=[i0, i3]
    near = iota boolean[n, 2, 16, 16] value=min(max(i3 - i2 + 5, 0), 1)
    seen = bit_and(kept, near)
    zero = full float32[n, 2, 16, 16] value=0
    bias = select(seen, zero, -1e9))"),
            "attention, attention");
  EXPECT_EQ(kinds_with(R"(
    rows = input float32[n, 2, 16, 4]
    columns = input float32[n, 2, 16, 4]
    down = reindex(rows) [n, 2, 16, 16] source=[i0, i1, i2, i3/4]
    across = reindex(columns) [n, 2, 16, 16] source=[i0, i1, i2, i3%4]
    bias = add(down, across))"),
            "attention, attention");
  EXPECT_EQ(kinds_with(R"(
    term = input float32[n, 2, 16, 16]
    bias = mul(term, 2))"),
            "kernel, attention, attention");
}

TEST(Steps, OnAGpuAPointwiseKernelBecomesTheTailOfTheLayerThatItReads) {
  const auto kinds_with = [](const std::string& rest) {
    return kinds_of(lowered(R"(
      x = input float16[n, 3, 4]
      w = constant float16[4, 32] random(1)
      h = matmul(x, w)
      )" + rest + "\n output y",
                            Device::Kind::cuda));
  };
  EXPECT_EQ(kinds_with(R"(
    gate = reindex(h) [n, 3, 16] source=[i0, i1, i2/4*8 + i2%4]
    up = reindex(h) [n, 3, 16] source=[i0, i1, i2/4*8 + i2%4 + 4]
    y = mul(gate, up))"),
            "matmul");
  EXPECT_EQ(kinds_with("other = input float16[n, 3, 32]; y = max(h, other); output h"), "matmul");
  EXPECT_EQ(kinds_with("y = reindex(h) [n, 2, 3, 16] source=[i0, i2, i1*16 + i3]"), "matmul");
  EXPECT_EQ(kinds_with("t = transpose(h) order=[0, 2, 1]; y = neg(t)"), "matmul, kernel");
  EXPECT_EQ(kinds_with("t = reindex(h) [n, 3, 32] source=[i0, 2 - i1, i2]; y = add(h, t)"), "matmul, kernel");
}

TEST(Steps, OnAGpuACountedLoopIsUnrolledIntoStepsThatShareTheirCode) {
  const auto lowered_with = [](const std::string& condition) {
    return lowered(R"(
      x = input float32[n, 3]
      most = constant int64[] {3}
      go = constant bool[] {1}
      w = constant float32[3, 3] random(1)
      last, all = loop(most, go, x, w) float32[n, 3], float32[3, n, 3] carried=1 body={
        trip = input int64[]
        more = input bool[]
        v = input float32[n, 3]
        weights = input float32[3, 3]
        h = matmul(v, weights)
        time = cast(trip) float32
        next = add(h, time)
        soon = less(trip, 5)
        output )" + condition +
                       R"(
        output next
        output h
      }
      output last
      output all)",
                   Device::Kind::cuda);
  };
  const Program counted = lowered_with("more");
  ASSERT_EQ(kinds_of(counted), "matmul, kernel, matmul, kernel, matmul, kernel");
  EXPECT_EQ(std::get<kernel::Kernel>(counted.steps[1].work), std::get<kernel::Kernel>(counted.steps[5].work));
  EXPECT_EQ(kinds_of(lowered_with("soon")), "loop");
}

TEST(Steps, AKernelThatReadsAResultAsTwoOperandsIsNoTail) {
  const Program program = lowered(R"(
    x = input float16[n, 4]
    w = constant float16[4, 8] random(1)
    h = matmul(x, w)
    most = constant int64[] {2}
    go = constant bool[] {1}
    last = loop(most, go, h, h) float16[n, 8] carried=1 body={
      trip = input int64[]
      more = input bool[]
      v = input float16[n, 8]
      first = input float16[n, 8]
      next = add(v, first)
      output more
      output next
    }
    output last)",
                                  Device::Kind::cuda);
  EXPECT_EQ(kinds_of(program), "matmul, kernel, kernel");
}

TEST(Steps, AMatMulTakesTransposesAndRowSelectionsAsViews) {
  const Program program = lowered(R"(
    x = input float32[n, 5, 4]
    w = input float32[3, 4]
    first = reindex(x) [n, 4] source=[i0, 0, i1]
    t = transpose(w) order=[1, 0]
    y = matmul(first, t)
    output y)");
  EXPECT_EQ(steps_of(program), "\nb2[1, n, 3] = matmul(b0[1, n, 4] by [n*20, 20, 1], b1[1, 4, 3] by [12, 1, 4])\n");
}

TEST(Steps, AnOperandThatNoViewReachesIsCopied) {
  const Program program = lowered(R"(
    x = input float32[4, 6]
    w = input float32[3, 2]
    every_other = slice(x) axis=1 start=0 count=3 step=2
    y = matmul(every_other, w)
    output y)");
  EXPECT_EQ(kinds_of(program), "kernel, matmul");
}

TEST(Steps, CudaWeightsRunAlongKAndAreShared) {
  const Program program = lowered(R"(
    x = input float32[n, 20]
    w = constant float32[20, 35] random(1)
    a = matmul(x, w)
    b = matmul(x, w) activation=relu
    output a
    output b)",
                                  Device::Kind::cuda);
  const View& weights = program.steps[0].inputs[1];
  EXPECT_EQ(shape_text(weights.strides), "700x1x20");
  EXPECT_TRUE(weights.is_constant);
  EXPECT_EQ(program.steps[1].inputs[1], weights);
  EXPECT_EQ(std::ranges::count(program.buffers, Buffer::Role::constant, &Buffer::role), 1);
}

TEST(Steps, ConvolutionsWriteIntoTheirChannelsOfAConcat) {
  const Program program = lowered(R"(
    x = input float32[n, 4, 2]
    w = constant float32[3, 1, 2] random(1)
    u = constant float32[2, 1, 3] random(2)
    a = conv(x, w)
    b = conv(a, u)
    y = concat(a, b, x) axis=2
    output y)");
  ASSERT_EQ(kinds_of(program), "conv, conv, kernel");
  for (const Step& step : program.steps) EXPECT_EQ(step.outputs[0].buffer, program.outputs[0]);
  EXPECT_EQ(shape_text(program.steps[1].inputs[0].strides), "28x7x1");
  EXPECT_EQ(program.steps[1].outputs[0].offset, 3);
}

TEST(Steps, ConcatsThatGrowShareOneBuffer) {
  const Program program = lowered(R"(
    x = input float32[n, 4, 3, 2]
    u = constant float32[2, 1, 3] random(1)
    w = constant float32[2, 1, 5] random(2)
    peak = reduce(x) reduction=max axes=[3]
    pooled = reshape(peak) [n, 4, 3]
    a = conv(pooled, u)
    so_far = concat(pooled, a) axis=2
    b = conv(so_far, w)
    all = concat(pooled, a, b) axis=2
    y = relu(all)
    output y)");
  ASSERT_EQ(kinds_of(program), "row kernel, conv, conv, kernel");
  EXPECT_EQ(std::ranges::count(program.buffers, Buffer::Role::temporary, &Buffer::role), 1);
}

TEST(Steps, ALongConcatTakesSeveralKernels) {
  std::string text;
  std::string parts;
  for (int k = 0; k < 20; ++k) {
    text += fmt::format("x{} = input int32[2, n]\n", k);
    parts += fmt::format("{}x{}", k == 0 ? "" : ", ", k);
  }
  EXPECT_EQ(kinds_of(lowered(text + "y = concat(" + parts + ") axis=1 \n output y")), "kernel, kernel, kernel");
}

TEST(Steps, ContractionsOfOtherTypesBecomeKernels) {
  const Program program = lowered(R"(
    a = input int32[n, 2, 3]
    b = input int32[3, 4]
    x = input float64[1, 5, 2]
    w = input float64[3, 2, 2]
    p = matmul(a, b)
    c = conv(x, w) activation=relu
    output p
    output c)");
  EXPECT_EQ(kinds_of(program), "row kernel, row kernel");
}

TEST(Steps, OutputsThatAreInputsConstantsOrRepeatsAreCopied) {
  const Program program = lowered(R"(
    x = input float32[2, 2]
    c = constant float32[3] random(1)
    y = matmul(x, x)
    output x
    output c
    output y
    output y "again")");
  EXPECT_EQ(kinds_of(program), "matmul, kernel, kernel, kernel");
}

TEST(Steps, NothingUsesASizeBeforeItIsRead) {
  const Program program = lowered(R"(
    x = input float32[1, 4, 2]
    count = input int64[]
    w = constant float32[3, 1, 2] random(1)
    a = conv(x, w)
    size k min=0 max=7
    read_size(count) defines=[k]
    ramp = iota float32[1, 4, k] value=i2
    y = concat(a, ramp) axis=2
    output y)");
  EXPECT_EQ(kinds_of(program), "conv, read_size, kernel");
}

TEST(Steps, BranchesAndLoopsHoldPrograms) {
  const Program program = lowered(R"(
    x = input float32[n]
    most = constant int64[] {3}
    go = constant bool[] {1}
    size t min=0 max=3
    last, all = loop(most, go, x) float32[n], float32[t, n] defines=[t] carried=1 body={
      trip = input int64[]
      more = input bool[]
      v = input float32[n]
      next = if(more, v) float32[n] then_branch={
        a = input float32[n]
        b = softmax(a) axis=0
        output b
      } else_branch={
        a = input float32[n]
        output a
      }
      output more
      output next
      output v
    }
    y = neg(all)
    output last
    output y)");
  ASSERT_EQ(kinds_of(program), "loop, kernel");
  const Program& body = *std::get<Repeat>(program.steps[0].work).body;
  ASSERT_EQ(kinds_of(body), "if, kernel, kernel");
  EXPECT_EQ(kinds_of(*std::get<Branch>(body.steps[0].work).then_program), "row kernel");
}

TEST(Steps, OneBranchIsFinishedBeforeTheNextBegins) {
  const Program program = lowered(R"(
    x = input float32[8, 2]
    up1 = constant float32[2, 64] random(1)
    up2 = constant float32[2, 64] random(2)
    down = constant float32[64, 2] random(3)
    a = matmul(x, up1)
    b = matmul(x, up2)
    c = matmul(a, down)
    d = matmul(b, down)
    y = add(c, d)
    output y)");
  EXPECT_EQ(program.steps[1].inputs[0].buffer, program.steps[0].outputs[0].buffer);
  EXPECT_EQ(describe(program.steps[1]), "matmul 1x8x64, 1x64x2 -> 1x8x2");
}

}  // namespace
}  // namespace ingot::test
