#include "graph/inspect.h"
#include "passes/optimized.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

TEST(Folding, ComputesWhatDependsOnConstantsAlone) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[2, 3]
    zeros = full float32[2, 3] value=0
    updates = constant float32[3] {1, 2, 3}
    rows = constant int64[3] {1, 0, 1}
    s = scatter(zeros, updates, rows) target=[d0, i0]
    e = exp(s)
    y = add(x, e)
    output y)")),
            "add");
}

TEST(Folding, NeverExpandsABroadcastOrAHugeResult) {
  const Graph graph = passes::optimize(parse_graph(R"(
    x = input float32[50000, 50000]
    v = constant float32[50000] random(1)
    root = abs(v)
    rows = reindex(root) [50000, 50000] source=[i0]
    columns = reindex(v) [50000, 50000] source=[i1]
    outer = mul(rows, columns)
    y = add(x, outer)
    output y)"),
                                       {});
  EXPECT_EQ(work_in(graph), "mul add");
}

TEST(Folding, LeavesATransposedWeightWhereItLies) {
  Graph graph = parse_graph(R"(
    x = input float32[2, 4]
    w = constant float32[300, 4] random(1)
    t = transpose(w) order=[1, 0]
    y = matmul(x, t)
    output y)");
  const Tensor weights = attributes_of<op::Constant>(graph).value;
  graph = passes::optimize(std::move(graph), {});
  EXPECT_EQ(attributes_of<op::Constant>(graph).value.raw_data(), weights.raw_data());
}

TEST(Folding, LeavesABadSubscriptForTheRunToReport) {
  const Graph graph = passes::optimize(parse_graph(R"(
    table = constant float32[3] {1, 2, 3}
    ids = constant int64[2] {0, 3}
    y = gather(table, ids) source=[d0]
    output y)"),
                                       {});
  EXPECT_TRUE(fails_with(Error::Code::invalid_argument, "out of range", [&] { reference::evaluate(graph, {}); }));
}

TEST(Folding, ReachesIntoBranches) {
  const Graph graph = optimized(R"(
    c = input boolean[]
    x = input float32[2]
    y = if(c, x) float32[2] then_branch={
      a = input float32[2]
      b = mul(a, 1)
      output b
    } else_branch={
      d = input float32[2]
      e = pow(d, 2)
      output e
    }
    output y)");
  const auto& branch = attributes_of<op::If>(graph);
  EXPECT_EQ(work_in(*branch.then_branch), "");
  EXPECT_EQ(work_in(*branch.else_branch), "mul");
}

TEST(Algebra, DropsWhatChangesNothing) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[n, 4]
    ones = constant float32[4] {1, 1, 1, 1}
    wide = broadcast(ones) [n, 4]
    a = mul(wide, x)
    b = add(a, 0)
    c = div(b, 1)
    d = cast(c) float64
    e = cast(d) float32
    yes = full boolean[n, 4] value=1
    other = exp(x)
    f = select(yes, e, other)
    g = neg(f)
    y = neg(g)
    output y)")),
            "");
}

TEST(Algebra, RespellsPowersAndQuotients) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[8]
    a = pow(x, 2)
    b = pow(a, 0.5)
    c = div(b, 3)
    y = pow(c, -0.5)
    output y)")),
            "mul sqrt mul rsqrt");
}

TEST(Algebra, KeepsAQuotientThatIsRounded) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[1]
    a = div(x, 41)
    y = floor(a)
    output y)",
                              {}, {Tensor::from<float>({1}, {41})})),
            "div floor");
}

TEST(Algebra, KeepsACastThatLosesBits) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[8]
    a = cast(x) float16
    y = cast(a) float32
    output y)")),
            "cast cast");
}

TEST(Subscripts, AGatherAtComputedPositionsIsMovement) {
  EXPECT_EQ(work_in(optimized(R"(
    mask = input boolean[b, t]
    flat = reshape(mask) [b*t]
    row = iota int64[b, t, t] value=i0
    length = iota int64[b, t, t] value=t
    column = iota int64[b, t, t] value=i2
    start = mul(row, length)
    offset = add(start, column)
    is_negative = less(offset, 0)
    wrapped = add(offset, length)
    subscript = select(is_negative, wrapped, offset)
    y = gather(flat, subscript) source=[d0]
    output y)")),
            "");
}

TEST(Subscripts, OnlyEvenlySpacedConstantsAreMovement) {
  const auto gather_at = [](const std::string& subscripts) {
    return work_in(optimized(R"(
      x = input float32[n, 5]
      c = constant int64[3] )" +
                             subscripts + R"(
      s = broadcast(c) [n, 3]
      y = gather(x, s) source=[i0, d0]
      output y)"));
  };
  EXPECT_EQ(gather_at("{4, 2, 0}"), "reindex");
  EXPECT_EQ(gather_at("{4, 2, 1}"), "gather");
}

TEST(Subscripts, AGatherFromABroadcastStillAcceptsEverySubscript) {
  EXPECT_EQ(work_in(optimized(R"(
    ids = input int64[6]
    table = full float32[8] value=2
    y = gather(table, ids) source=[d0]
    output y)")),
            "gather");
}

TEST(Concats, ARollOfMovedDataIsOneReindex) {
  for (const auto& [head, tail] : {std::pair("3", "11"), std::pair("11", "3")}) {
    EXPECT_EQ(work_in(optimized(fmt::format(R"(
      windows = input float32[n, 2, 2, 7, 7]
      x = reindex(windows) [n, 14, 14] source=[i0, i1/7, i2/7, i1%7, i2%7]
      a = slice(x) axis=1 start={0} count={1}
      b = slice(x) axis=1 start=0 count={0}
      r = concat(a, b) axis=1
      c = slice(r) axis=2 start={0} count={1}
      d = slice(r) axis=2 start=0 count={0}
      y = concat(c, d) axis=2
      output y)",
                                            head, tail))),
              "reindex");
  }
}

TEST(Concats, SpaceToDepthIsOneReindex) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[n, 4, 4, 3]
    a = reindex(x) [n, 2, 2, 3] source=[i0, i1*2, i2*2, i3]
    b = reindex(x) [n, 2, 2, 3] source=[i0, i1*2 + 1, i2*2, i3]
    c = reindex(x) [n, 2, 2, 3] source=[i0, i1*2, i2*2 + 1, i3]
    d = reindex(x) [n, 2, 2, 3] source=[i0, i1*2 + 1, i2*2 + 1, i3]
    y = concat(a, b, c, d) axis=3
    output y)")),
            "reindex");
}

TEST(Concats, IrregularPiecesStayAConcat) {
  EXPECT_EQ(work_in(optimized(R"(
    x = input float32[9]
    a = slice(x) axis=0 start=6 count=2
    b = slice(x) axis=0 start=1 count=3
    y = concat(a, b) axis=0
    output y)")),
            "reindex reindex concat");
}

TEST(Concats, ASliceWithinOnePartReadsThatPart) {
  EXPECT_EQ(work_in(optimized(R"(
    a = input float32[2, n]
    b = input float32[2, 4]
    c = concat(a, b) axis=1
    y = slice(c) axis=1 start=n count=4
    output y)")),
            "");
}

}  // namespace
}  // namespace ingot::test
