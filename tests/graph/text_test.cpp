#include "graph/text/text.h"

#include <gmock/gmock.h>

#include "graph/rewrite.h"
#include "graph/verify.h"
#include "support/tensors.h"

namespace ingot {
namespace {

// Every kind of node, as it is printed.
constexpr std::string_view every_kind = R"(x = input float32[batch, 4, 6]
v1 = input int64[] name="two \"words\""
flag = input bool[]
v3 = constant float32[2, 1, 6] {1.0, 2.0, 3.0, 4.0, 5.0, 6.0, -1.0, 0.5, 0.0, inf, -inf, 8.0}
v4 = conv(x, v3) strides=[2] dilations=[1] pads_begin=[1] pads_end=[0] groups=1 activation=clip beta=6
v5 = reindex(v4) [batch, 4] source=[i0, i1 - 1, 0] guards=[i1 - 1] fill=-inf
v6 = softmax(v5) axis=1
v7 = normalize(v6) axes=[1] epsilon=1e-05 centered=false
v8 = scan(v7) reduction=sum axis=1 reverse=true
v9, v10 = top_k(v8) k=2 axis=1 largest=false
v11 = gather(v8, v10) extents=[2] source=[i0, d0*2]
v12 = scatter(v8, v11, v10) target=[i0, d0] combine=max
v13 = concat(v12, v9) axis=1
v14 = reduce(v13) reduction=min axes=[1]
v15 = cast(v14) float16
size n min=1 max=9 id=4
read_size(v1) defines=[n]
v16 = iota float32[1, 1, n, n] value=n*i2
v17 = attention(v16, v16, v16) scale=0.125 causal=true
v18 = matmul(v17, v17, v17) residual=after_activation
size m min=0 max=2147483647 id=5
v19 = if(flag) float32[m] defines=[m] then_branch={
  v0 = constant float32[1] {1.0}
  output v0 "a"
} else_branch={
  v0 = constant float32[2] {1.0, 2.0}
  output v0 "a"
}
v20 = loop(v1, flag, v19) float32[m] carried=1 body={
  trip = input int64[]
  go = input bool[]
  state = input float32[m]
  v3 = neg(state)
  output go "go"
  output v3 "state"
}
boxes = input float32[1, 3, 4]
eligible = input bool[1, 3]
limit = input float32[]
v24 = nms(boxes, eligible, limit, v1)
require batch - 2 "the batch is {}" shown=[batch]
output v15 "a"
output v18 "b"
output v20 "c"
output v24 "d"
)";

TEST(Text, EveryKindIsPrintedAsItWasRead) {
  const Graph graph = parse_graph(every_kind);
  verify(graph);
  EXPECT_EQ(to_string(graph), every_kind);
}

TEST(Text, ACopyOfAGraphIsTheSame) {
  const auto copy = [](const Graph& graph) {
    return Rewriter::run(graph, [](Rewriter& rewriter, const Node& node) {
      return rewriter.builder().copy(node, rewriter.inputs_of(node));
    });
  };
  EXPECT_EQ(to_string(transform_subgraphs(copy(parse_graph(every_kind)), copy)), every_kind);
}

TEST(Text, NumbersTakeTheTypeOfTheOtherArguments) {
  const Graph graph = parse_graph("c = input bool[2]; x = input f16[2]; y = select(c, -inf, x)  # a mask\noutput y");
  EXPECT_THAT(to_string(graph), testing::HasSubstr("constant float16[] {-inf}"));
}

TEST(Text, ErrorsNameTheLine) {
  const auto is_refused = [](std::string_view text, const std::string& words) {
    return test::fails_with(Error::Code::invalid_argument, words, [&] { parse_graph(text); });
  };
  EXPECT_TRUE(is_refused("x = input f32[2]\ny = exp(z)", "line 2: expected the name of a value, but found \"z\""));
  EXPECT_TRUE(is_refused("x = input f32[2]\n\ny = softmax(x) axes=0", "line 3: expected the end of the line"));
  EXPECT_TRUE(is_refused("x = constant f32[2] {1}", "has 2 elements, not 1"));
  EXPECT_TRUE(is_refused("x = input f32[2]; y = reshape(x) [n]", "\"n\" is neither a size nor an index"));
}

}  // namespace
}  // namespace ingot
