#include "passes/attenuate.h"

#include "passes/optimized.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"

namespace ingot::test {
namespace {

/// As if every value were too large.
passes::Swings all_loud(const Graph& graph, double faintest = 100) {
  passes::Swings swings;
  for (const Node& node : graph.nodes()) {
    if (node.outputs.size() == 1 && !node.inputs.empty()) swings[node.output()] = {faintest, 1e6};
  }
  return swings;
}

constexpr std::string_view block = R"(
  x = input float32[4, 8]
  w = constant float32[8, 8] random(1)
  b = constant float32[8] random(2)
  h = matmul(x, w, b) has_bias=true activation=silu
  g = matmul(h, w, b) has_bias=true activation=sigmoid
  gated = mul(h, g)
  y = matmul(gated, w, b, h) has_bias=true activation=relu residual=before_activation
  output y)";

TEST(Attenuate, CostsOneMultiplicationWhereItEnds) {
  const Graph graph = parse_graph(block);
  passes::Swings swings = all_loud(graph);
  swings[node_of(graph, "mul").inputs[1]].loudest = 1;
  const std::optional<passes::Attenuated> quieter = passes::attenuate(graph, swings, passes::Ending::late);
  ASSERT_TRUE(quieter);
  EXPECT_EQ(quieter->divisor, 16);
  EXPECT_EQ(work_in(quieter->graph), "matmul matmul mul matmul mul");
  const std::vector<Tensor> inputs = sample_inputs(graph);
  EXPECT_TRUE(outputs_agree(reference::evaluate(quieter->graph, inputs), reference::evaluate(graph, inputs), 0));
}

TEST(Attenuate, CostsNothingIfItEndsInWeights) {
  const Graph graph = parse_graph(R"(
    x = input float32[4, 8]
    w = constant float32[8, 8] random(1)
    h = matmul(x, w) activation=relu
    y = matmul(h, w)
    output y)");
  passes::Swings swings = all_loud(graph);
  swings[graph.outputs()[0].value].loudest = 1000;
  const std::optional<passes::Attenuated> quieter = passes::attenuate(graph, swings, passes::Ending::early);
  ASSERT_TRUE(quieter);
  EXPECT_EQ(work_in(quieter->graph), "matmul matmul");
}

TEST(Attenuate, SparesWhatWouldGetTooFaint) {
  const Graph graph = parse_graph(block);
  EXPECT_FALSE(passes::attenuate(graph, all_loud(graph, 0.05), passes::Ending::late));
}

TEST(Attenuate, KeepsTheResultsOfRandomGraphs) {
  int attenuated = 0;
  for_each_seed(1000, [&](uint64_t seed) {
    const RandomGraph original = random_graph(seed, {.other_types = false});
    const Graph graph = passes::optimize(original.graph, {});
    passes::Swings swings = all_loud(graph);
    for (auto& [value, swing] : swings) swing.loudest = (value.id() + seed) % 3 == 0 ? 1000 : swing.loudest;
    const auto quieter = passes::attenuate(graph, swings, seed % 2 == 0 ? passes::Ending::early : passes::Ending::late);
    if (!quieter) return;
    ++attenuated;
    ASSERT_TRUE(outputs_agree(reference::evaluate(quieter->graph, original.inputs),
                              reference::evaluate(graph, original.inputs), 1e-6))
        << to_string(graph) << "became\n"
        << to_string(quieter->graph);
  });
  EXPECT_GT(attenuated, 100);
}

}  // namespace
}  // namespace ingot::test
