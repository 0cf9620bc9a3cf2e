#include "graph/builder.h"

#include <gmock/gmock.h>

#include "graph/indexing.h"
#include "graph/inspect.h"
#include "graph/rewrite.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot {
namespace {

std::string kinds_in(std::string_view text) {
  const Graph graph = parse_graph(text);
  verify(graph);
  std::string kinds;
  for (const Node& node : graph.nodes()) kinds += (kinds.empty() ? "" : " ") + std::string(name_of(node.op));
  return kinds;
}

testing::AssertionResult is_refused(std::string_view text, const std::string& words) {
  return test::fails_with(Error::Code::invalid_model, words, [&] { parse_graph(text); });
}

TEST(Builder, SharesEqualNodesAndDropsDeadOnes) {
  EXPECT_EQ(kinds_in("x = input f32[4]; a = exp(x); b = exp(x); dead = log(x); y = add(a, b); output y"),
            "input exp add");
  EXPECT_EQ(kinds_in("a = constant f32[2] {1, 2}; b = constant f32[2] {1, 2}; y = add(a, b); output y"),
            "constant add");
  EXPECT_EQ(kinds_in("a = constant f32[1] {0.0}; b = constant f32[1] {-0.0}; y = add(a, b); output y"),
            "constant constant add");
}

TEST(Builder, MovementsThatUndoEachOtherVanish) {
  EXPECT_EQ(kinds_in(R"(
      x = input f32[batch, seq, 12]
      a = reshape(x) [batch, seq, 3, 4]
      b = transpose(a) order=[0, 2, 1, 3]
      c = reshape(b) [batch*3, seq, 4]
      d = reshape(c) [batch, 3, seq, 4]
      e = transpose(d) order=[0, 2, 1, 3]
      f = reshape(e) [batch*seq, 12]
      g = reshape(f) [batch, seq, 12]
      h = cast(g) f32
      output h)"),
            "input");
}

TEST(Builder, ComposesPadsOnlyWhereTheirFillsAgree) {
  const auto padded_twice = [](const std::string& fill) {
    return "x = input f32[2]; a = reindex(x) [3] source=[i0] guards=[1 - i0] fill=1\n"
           "b = reindex(a) [4] source=[i0 - 1] guards=[i0 - 1] fill=" +
           fill + "; output b";
  };
  EXPECT_EQ(kinds_in(padded_twice("1.0")), "input reindex");
  EXPECT_EQ(kinds_in(padded_twice("2")), "input reindex reindex");
  const Tensor x = Tensor::from<float>({2}, {5, 6});
  EXPECT_TRUE(test::close_to(reference::evaluate(parse_graph(padded_twice("1")), {&x, 1})[0],
                             Tensor::from<float>({4}, {1, 5, 6, 1})));
}

TEST(Builder, ComputesBeforeABroadcast) {
  const Graph graph =
      parse_graph("x = input f32[n, 8]; v = input f32[8]; b = broadcast(v) [n, 8]; y = mul(b, 2); output y");
  const Value y = graph.outputs()[0].value;
  ASSERT_TRUE(is_broadcast(y));
  EXPECT_TRUE(y.input(0).is(Function::mul));
  EXPECT_EQ(y.input(0).input(0), graph.inputs()[1]);
  EXPECT_EQ(uniform_value(y.input(0).input(1)), Scalar(2.0));
}

TEST(Builder, DoesNotReadAnEmptyTensorBeforeItsBroadcast) {
  const Graph graph = parse_graph("x = input f32[n]; first = reindex(x) [n] source=[0]; y = exp(first); output y");
  const Tensor empty(DataType::float32, {0});
  EXPECT_EQ(reference::evaluate(graph, {&empty, 1})[0].shape(), Shape{0});
}

TEST(Builder, KeepsExpressionsBoundedInLongChainsOfShuffles) {
  Builder builder;
  Value x = builder.input("x", {DataType::int32, {210}});
  std::vector<int32_t> want(210);
  for (int at = 0; at < 210; ++at) want[at] = at;
  const Tensor input = Tensor::from<int32_t>({210}, want);
  for (int round = 0; round < 60; ++round) {
    const int rows = std::array{2, 15, 7, 6, 35}[round % 5];
    const Value flipped = builder.slice(builder.reshape(x, {rows, 210 / rows}), 0, rows - 1, rows, -1);
    x = builder.reshape(builder.transpose(flipped, {1, 0}), {210});
    const std::vector<int32_t> before = want;
    for (int at = 0; at < 210; ++at) want[at] = before[(rows - 1 - at % rows) * (210 / rows) + at / rows];
  }
  builder.output("y", x);
  const Graph graph = builder.finish();
  for (const Node& node : graph.nodes()) {
    const auto* reindex = std::get_if<op::Reindex>(&node.op);
    EXPECT_TRUE(reindex == nullptr || atom_count(reindex->source, 1000) <= most_composed_atoms);
  }
  EXPECT_TRUE(test::close_to(reference::evaluate(graph, {&input, 1})[0], Tensor::from<int32_t>({210}, want)));
}

TEST(Builder, UnprovedEqualitiesBecomeChecks) {
  const Graph graph = parse_graph("a = input f32[n]; b = input f32[m]; y = add(b, a); output y");
  verify(graph);
  EXPECT_EQ(to_string(graph.outputs()[0].value.type()), "float32[n]");
  const Tensor two(DataType::float32, {2});
  const Tensor three(DataType::float32, {3});
  EXPECT_EQ(reference::evaluate(graph, std::vector{two, two})[0].shape(), Shape{2});
  EXPECT_TRUE(test::fails_with(Error::Code::invalid_argument, "\"y\" (add): sizes differ: 3 and 2",
                               [&] { reference::evaluate(graph, std::vector{two, three}); }));
}

TEST(Builder, NamesTheNodeAndTheShapesInAShapeError) {
  EXPECT_TRUE(is_refused("x = input f32[2, 16]; w = input f32[12, 8]; y = matmul(x, w)",
                         "node \"y\" (matmul): inner sizes differ: 16 and 12, in shapes 2x16 and 12x8"));
  EXPECT_TRUE(is_refused("x = input f32[2]; y = reshape(x) [3]", "element counts differ"));
  EXPECT_TRUE(is_refused("x = input f32[2]; y = broadcast(x) [3]", "cannot broadcast"));
  EXPECT_TRUE(is_refused("x = input i32[2]; y = exp(x)", "there is no exp of int32[2]"));
  EXPECT_TRUE(is_refused("x = input i32[2]; z = input f32[2]; y = add(x, z)", "differ in type"));
  EXPECT_TRUE(is_refused("x = input f32[2, 3]; y = transpose(x) order=[0, 0]", "each of its axes once"));
  EXPECT_TRUE(is_refused("x = input f32[2]; y = softmax(x) axis=1", "has no axis 1"));
  EXPECT_TRUE(is_refused("x = input f32[2]; v, p = top_k(x) k=3", "k is 3, but the axis has only 2"));
  EXPECT_TRUE(is_refused("x = input f32[1, 2, 4]; w = input f32[8, 3, 4]; y = conv(x, w)", "window spans 3"));
  EXPECT_TRUE(is_refused("x = input f32[1, 5, 4]; w = input f32[8, 3, 3]; y = conv(x, w)", "4 channels"));
  EXPECT_TRUE(is_refused("x = input f32[1, 5, 4]; w = input f32[7, 3, 2]; y = conv(x, w) groups=2", "into 2 groups"));
}

TEST(Builder, HandlesAHundredThousandNodes) {
  Builder builder;
  Value x = builder.input("x", {DataType::float32, {Expr::size(0, "batch"), 8}});
  for (int layer = 0; layer < 50'000; ++layer) x = builder.map(Function::add, {builder.map(Function::neg, {x}), x});
  builder.output("y", x);
  const Graph copy = Rewriter::run(builder.finish(), [](Rewriter& rewriter, const Node& node) {
    return rewriter.builder().copy(node, rewriter.inputs_of(node));
  });
  EXPECT_EQ(copy.nodes().size(), 100'001);
}

TEST(Rewriter, BuildsNothingUntilARuleFindsWork) {
  const Graph graph =
      parse_graph("x = input f32[n]; require n - 2 \"short\"; a = sin(x); b = neg(a); c = cos(b); output c");
  const auto without = [&](Function function) {
    return Rewriter::run(graph, [&](Rewriter& rewriter, const Node& node) {
      return node.output().is(function) ? std::optional(rewriter.inputs_of(node)) : std::nullopt;
    });
  };
  EXPECT_TRUE(without(Function::exp).is_copy_of(graph));
  const Graph changed = without(Function::neg);
  EXPECT_EQ(to_string(changed),
            to_string(parse_graph("x = input f32[n]; require n - 2 \"short\"; a = sin(x); c = cos(a); output c")));
  EXPECT_EQ(changed.nodes()[1].origin.text(), graph.nodes()[1].origin.text());
}

TEST(Inspect, TellsMovementsApart) {
  const Graph graph = parse_graph(R"(
      x = input f32[n, 1, 6]
      t = transpose(x) order=[2, 1, 0]
      r = reshape(x) [n*2, 3]
      b = broadcast(x) [2, n, 5, 6]
      s = slice(x) axis=2 start=0 count=3
      d = reindex(x) [6, 6] source=[0, 0, i0]
      output t, r, b, s, d)");
  const auto answers = [&](auto question) {
    std::string text;
    for (const Output& output : graph.outputs()) text += question(output.value) ? output.name : "";
    return text;
  };
  EXPECT_EQ(answers(as_transpose), "t");
  EXPECT_EQ(answers(is_reshape), "r");
  EXPECT_EQ(answers(is_broadcast), "b");
  EXPECT_EQ(as_transpose(graph.outputs()[0].value), (Axes{2, 1, 0}));
}

TEST(Rewriter, RefusesToChangeAnOutputsType) {
  const Graph graph = parse_graph("x = input f32[2]; y = exp(x); output y");
  const auto to_half = [](Rewriter& rewriter, const Node& node) {
    return Values{rewriter.builder().cast(rewriter[node.inputs[0]], DataType::float16)};
  };
  EXPECT_TRUE(test::fails_with(Error::Code::internal, "from float32[2] into float16[2]",
                               [&] { Rewriter::run(graph, to_half); }));
}

TEST(Verify, LetsACarriedValueGrow) {
  EXPECT_EQ(kinds_in(R"(
      most = input i64[]; go = input bool[]; x = input f32[1]
      y = loop(most, go, x) f32[n] defines=[n] carried=1 body={
        trip = input i64[]; go = input bool[]; a = input f32[m]
        one = full f32[1] value=1; b = concat(a, one)
        output go, b
      })"),
            "input input input loop");
}

TEST(Verify, FindsWhatTheBuilderTakesOnTrust) {
  const auto is_unsound = [](std::string_view text, const std::string& words) {
    return test::fails_with(Error::Code::internal, words, [&] { verify(parse_graph(text)); });
  };
  EXPECT_TRUE(is_unsound("x = input f32[4]; y = reindex(x) [4] source=[i0 + 1]; output y", "leaves axis 0"));
  EXPECT_TRUE(is_unsound("size n; y = iota i64[n] value=i0; output y", "n is used before"));
  EXPECT_TRUE(is_unsound("x = input f32[4]; k = input i64[2]; y = gather(x, k) source=[d1]; output y", "no subscript"));
  EXPECT_TRUE(is_unsound("x = input f32[n]; k = input i64[]; read_size(k) defines=[n]", "not a fresh size"));
  EXPECT_TRUE(
      is_unsound("c = input bool[]; y = if(c) f32[] then_branch={ a = full f32[] value=1; output a } "
                 "else_branch={ a = full i32[] value=1; output a }; output y",
                 "int32[] where float32[] is due"));
}

}  // namespace
}  // namespace ingot
