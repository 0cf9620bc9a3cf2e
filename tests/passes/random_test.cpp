#include "graph/builder.h"
#include "passes/optimized.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"

namespace ingot::test {
namespace {

void expect_same_results(uint64_t seed, const RandomGraphOptions& shape, const passes::Options& options,
                         double least_tolerance = 0) {
  SCOPED_TRACE(fmt::format("seed {}", seed));
  const RandomGraph original = random_graph(seed, shape);
  const Graph graph = passes::optimize(random_graph(seed, shape).graph, options);
  for (const std::vector<Tensor>& inputs : {original.inputs, random_inputs(original.graph, seed + 1)}) {
    ASSERT_TRUE(outputs_agree(reference::evaluate(graph, inputs), reference::evaluate(original.graph, inputs),
                              std::max(original.tolerance, least_tolerance)))
        << to_string(original.graph) << "became\n"
        << to_string(graph);
  }
}

TEST(RandomGraphs, KeepTheirResults) {
  for (uint64_t seed = 0; seed < 600 && !HasFailure(); ++seed) expect_same_results(seed, {}, {});
}

TEST(RandomGraphs, KeepTheirResultsInHalfPrecisionWithAlignedChannels) {
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    expect_same_results(seed, {.other_types = false}, {Device::Kind::cuda, Precision::fp16}, 2e-2);
  }
}

TEST(LongChains, TransposesCancelThroughout) {
  Builder builder;
  const Type type = {DataType::float32, {4, 4}};
  Value x = builder.matmul({builder.input("x", type), builder.full(type, 0.5)});
  for (int layer = 0; layer < 2000; ++layer) {
    x = builder.map(Function::add, {builder.transpose(x, {1, 0}), builder.full(type, layer + 1)});
    x = builder.map(Function::tanh, {x});
  }
  builder.output("y", x);
  const Graph graph = passes::optimize(builder.finish(), {Device::Kind::cuda, Precision::fp16});
  EXPECT_EQ(work_in(graph).find("transpose"), std::string::npos);
}

}  // namespace
}  // namespace ingot::test
