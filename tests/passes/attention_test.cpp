#include "graph/inspect.h"
#include "passes/optimized.h"

namespace ingot::test {
namespace {

/// Two heads, with `changes` turning `scores` into `logits`.
std::string attention_with(const std::string& changes) {
  return R"(
    q = input float32[b, 2, t, 4]
    k = input float32[b, 2, t, 4]
    v = input float32[b, 2, t, 4]
    kt = transpose(k) order=[0, 1, 3, 2]
    scores = matmul(q, kt)
  )" + changes +
         R"(
    p = softmax(logits) axis=3
    y = matmul(p, v)
    output y
  )";
}

TEST(Attention, GathersScalesAndDropsTheNanGuard) {
  const std::string text = R"(
    q = input float32[2, 2, 3, 4]
    k = input float32[2, 2, 3, 4]
    v = input float32[2, 2, 3, 4]
    keep = input boolean[2, 3]
    qs = mul(q, 0.5)
    ks = div(k, 2)
    kt = transpose(ks) order=[0, 1, 3, 2]
    scores = matmul(qs, kt)
    scaled = mul(scores, 3)
    wide = reindex(keep) [2, 2, 3, 3] source=[i0, i3]
    zero = full float32[2, 2, 3, 3] value=0
    bias = select(wide, zero, -inf)
    logits = add(bias, scaled)
    p = softmax(logits) axis=3
    is_number = equal(p, p)
    is_nan = bit_not(is_number)
    guarded = select(is_nan, 0, p)
    y = matmul(guarded, v)
    output y)";
  std::vector<Tensor> inputs = sample_inputs(parse_graph(text));
  inputs.back() = Tensor::from<bool>({2, 3}, {true, false, true, false, false, false});
  const Graph graph = optimized(text, {}, inputs);
  EXPECT_EQ(work_in(graph), "select attention");
  EXPECT_EQ(attributes_of<op::Attention>(graph), (op::Attention{0.75F, true, false}));
  const Value bias = node_of(graph, "attention").inputs[3];
  EXPECT_TRUE(is_broadcast(bias));
  EXPECT_EQ(bias.input(0).shape(), (Dims{2, 3}));
}

TEST(Attention, StaysIn16BitsWhereOnlyTheSoftmaxWasWidened) {
  const Graph graph = passes::optimize(parse_graph(R"(
    q = input float16[b, 2, t, 4]
    k = input float16[b, 2, 4, t]
    v = input float16[b, 2, t, 4]
    scores = matmul(q, k)
    logits = cast(scores) float32
    p = softmax(logits) axis=3
    wide = cast(v) float32
    y = matmul(p, wide)
    output y)"),
                                       {});
  EXPECT_EQ(node_of(graph, "attention").output().element(), DataType::float16);
  EXPECT_EQ(work_in(graph), "transpose attention cast");
}

TEST(Attention, IsFoundWithItsMatricesTransposed) {
  const std::string inputs = R"(
    q = input float32[b, 2, 4, 5]
    k = input float32[b, 2, 4, 6]
    v = input float32[b, 2, 3, 6]
  )";
  EXPECT_TRUE(optimized(inputs + R"(
    qt = transpose(q) order=[0, 1, 3, 2]
    scores = matmul(qt, k)
    p = softmax(scores) axis=3
    pt = transpose(p) order=[0, 1, 3, 2]
    y = matmul(v, pt)
    output y)")
                  .has<op::Attention>());
  EXPECT_TRUE(optimized(inputs + R"(
    term = input float32[b, 2, 6, 5]
    kt = transpose(k) order=[0, 1, 3, 2]
    scores = matmul(kt, q)
    logits = add(scores, term)
    p = softmax(logits) axis=2
    y = matmul(v, p)
    output y)")
                  .has<op::Attention>());
}

TEST(Attention, OneHeadIsFusedUnlessItIsWideAndItsScoresAreFew) {
  const auto is_fused = [](int tokens, int width) {
    const std::string text = fmt::format(R"(
      q = input float32[1, {0}, {1}]
      k = input float32[{1}, {0}]
      v = input float32[{0}, {1}]
      scores = matmul(q, k)
      p = softmax(scores) axis=2
      y = matmul(p, v)
      output y)",
                                         tokens, width);
    return passes::optimize(parse_graph(text), {}).has<op::Attention>();
  };
  EXPECT_TRUE(is_fused(4096, 64));
  EXPECT_FALSE(is_fused(4096, 512));
  EXPECT_TRUE(is_fused(65536, 512));
}

TEST(Attention, JoinsSeveralMasksAndTerms) {
  const Graph graph = optimized(attention_with(R"(
    term = input float32[2, t, t]
    hidden = input boolean[b, t]
    terms = broadcast(term) [b, 2, t, t]
    shifted = sub(scores, terms)
    scaled = mul(shifted, 0.5)
    wide = reindex(hidden) [b, 2, t, t] source=[i0, i3]
    logits = select(wide, -3e38, scaled))"));
  EXPECT_EQ(work_in(graph), "mul mul select attention");
}

TEST(Attention, KeepsAMaskThatIsTooWeakToHideAScore) {
  EXPECT_EQ(work_in(optimized(attention_with(R"(
    keep = input boolean[b, 2, t, t]
    logits = select(keep, scores, -2))"))),
            "transpose matmul select softmax matmul");
}

TEST(Attention, FindsACausalMask) {
  const std::string positions = R"(
    query = iota int64[b, 2, t, t] value=i2
    key = iota int64[b, 2, t, t] value=i3
    zero = full float32[b, 2, t, t] value=0
  )";
  for (const char* mask : {"m = less_equal(key, query)\n logits = select(m, scores, -inf)",
                           "m = less(query, key)\n bias = select(m, -3e38, zero)\n logits = add(scores, bias)"}) {
    const Graph graph = optimized(attention_with(positions + mask));
    EXPECT_EQ(attributes_of<op::Attention>(graph), (op::Attention{1, false, true}));
  }
}

TEST(Attention, SplitsACausalMaskFromPaddingOnlyWhereEmptyRowsAgree) {
  for (const std::string hidden : {"-inf", "-3e38"}) {
    const Graph graph = optimized(attention_with(R"(
      padding = input boolean[b, t]
      wide = reindex(padding) [b, 2, t, t] source=[i0, i3]
      first = iota boolean[b, 2, t, t] value=max(1 - i3, 0)
      kept = bit_or(wide, first)
      past = iota boolean[b, 2, t, t] value=min(max(i2 - i3 + 1, 0), 1)
      both = bit_and(past, kept)
      logits = select(both, scores, )" + hidden + ")"));
    const op::Attention want = {1, true, hidden == "-inf", std::stof(hidden) / 2};
    EXPECT_EQ(attributes_of<op::Attention>(graph), want);
  }
}

TEST(Attention, KeepsACausalMaskThatALaterOneOverwrites) {
  const Graph graph = optimized(attention_with(R"(
    past = iota boolean[b, 2, t, t] value=min(max(i2 - i3 + 1, 0), 1)
    hidden = input boolean[b, 2, t, t]
    earlier = select(past, scores, -inf)
    logits = select(hidden, -1e9, earlier))"));
  EXPECT_EQ(attributes_of<op::Attention>(graph), (op::Attention{1, true, false, -5e8F}));
}

TEST(Attention, AnAddedMaskStaysABias) {
  const Graph graph = optimized(attention_with(R"(
    padding = input boolean[b, 2, t, t]
    past = iota boolean[b, 2, t, t] value=min(max(i2 - i3 + 1, 0), 1)
    first = iota boolean[b, 2, t, t] value=max(1 - i3, 0)
    kept = bit_or(padding, first)
    both = bit_and(past, kept)
    zero = full float32[b, 2, t, t] value=0
    bias = select(both, zero, -inf)
    logits = add(scores, bias))"));
  EXPECT_EQ(attributes_of<op::Attention>(graph), (op::Attention{1, true, true}));
}

TEST(Attention, IsLeftAloneWhenATermCouldPassForItsMask) {
  const std::string scaled_down = R"(
    hidden = input boolean[b, 2, t, t]
    term = input float32[b, 2, t, t]
    masked = select(hidden, -1e9, scores)
    scaled = mul(masked, 1e-8)
    logits = add(scaled, term))";
  EXPECT_EQ(work_in(optimized(attention_with(scaled_down))), "transpose matmul select mul add softmax matmul");
}

TEST(Attention, MovesATemperatureForEachHeadToTheQueries) {
  EXPECT_EQ(work_in(optimized(attention_with(R"(
    temperature = constant float32[2] {3, -2}
    wide = reindex(temperature) [b, 2, t, t] source=[i1]
    logits = div(scores, wide))"))),
            "div attention");
}

TEST(Attention, IsLeftAloneWhenItsWeightsAreRead) {
  EXPECT_EQ(work_in(optimized(attention_with("logits = mul(scores, 0.5)") + "output p")),
            "transpose matmul mul softmax matmul");
}

TEST(Attention, FindsTheHeadsOfARankThreeForm) {
  const Graph graph = optimized(R"(
    x = input float32[b, 5, 8]
    q = reindex(x) [b*2, 5, 4] source=[i0/2, i1, i0%2*4 + i2]
    kt = transpose(q) order=[0, 2, 1]
    scores = matmul(q, kt)
    p = softmax(scores) axis=2
    y = matmul(p, q)
    output y)");
  EXPECT_EQ(work_in(graph), "reindex attention");
  EXPECT_EQ(node_of(graph, "attention").outputs[0].shape[1], 2);
}

TEST(Attention, SharesRepeatedKeyHeads) {
  const Graph graph = optimized(R"(
    q = input float32[b, 6, t, 4]
    k = input float32[b, 2, t, 4]
    v = input float32[b, 2, t, 4]
    kt = reindex(k) [b, 6, 4, t] source=[i0, i1/3, i3, i2]
    ks = mul(kt, 0.5)
    vs = reindex(v) [b, 6, t, 4] source=[i0, i1/3, i2, i3]
    scores = matmul(q, ks)
    p = softmax(scores) axis=3
    y = matmul(p, vs)
    output y)");
  EXPECT_EQ(work_in(graph), "attention");
}

TEST(Attention, FindsGroupsInARankFiveForm) {
  EXPECT_EQ(work_in(optimized(R"(
    q = input float32[b, 2, 3, t, 4]
    k = input float32[b, 2, t, 4]
    kt = reindex(k) [b, 2, 3, 4, t] source=[i0, i1, i4, i3]
    v = reindex(k) [b, 2, 3, t, 4] source=[i0, i1, i3, i4]
    scores = matmul(q, kt)
    p = softmax(scores) axis=4
    y = matmul(p, v)
    output y)")),
            "attention");
}

TEST(Attention, AWindowMaskAndARelativeBiasBecomeOnePeriodicConstant) {
  const Graph graph = optimized(R"(
    x = input float32[b, 4, 2, 5, 3]
    relative = constant float32[2, 5, 5] random(1)
    mask = constant float32[4, 5, 5] random(2)
    q = reshape(x) [b*4, 2, 5, 3]
    kt = transpose(q) order=[0, 1, 3, 2]
    scores = matmul(q, kt)
    relatives = broadcast(relative) [b*4, 2, 5, 5]
    biased = add(scores, relatives)
    windows = reshape(biased) [b, 4, 2, 5, 5]
    masks = reindex(mask) [b, 4, 2, 5, 5] source=[i1, i3, i4]
    masked = add(windows, masks)
    logits = reshape(masked) [b*4, 2, 5, 5]
    p = softmax(logits) axis=3
    y = matmul(p, q)
    output y)");
  EXPECT_EQ(work_in(graph), "attention");
  const Value bias = node_of(graph, "attention").inputs[3];
  EXPECT_NE(bias.as<op::Constant>(), nullptr);
  EXPECT_EQ(bias.shape(), (Dims{4, 2, 5, 5}));
}

}  // namespace
}  // namespace ingot::test
