#include "graph/text/text.h"
#include "graph/verify.h"
#include "lower/lower.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"

namespace ingot::test {
namespace {

void expect_lowering_keeps_results(const RandomGraphOptions& options, uint64_t count) {
  for_each_seed(count, [&](uint64_t seed) {
    const RandomGraph random = random_graph(seed, options);
    verify(random.graph);
    const Program program = lower(random.graph, seed % 2 == 0 ? Device::Kind::cpu : Device::Kind::cuda);
    for (const auto& inputs : {random.inputs, random_inputs(random.graph, ~seed)}) {
      const std::vector<Tensor> want = reference::evaluate(random.graph, inputs);
      EXPECT_TRUE(outputs_agree(run_program(program, inputs), want, random.tolerance))
          << to_string(random.graph) << to_string(program);
    }
  });
}

TEST(RandomGraphs, LowerToProgramsWithTheSameResults) {
  expect_lowering_keeps_results({}, 400);
}

TEST(RandomGraphs, OfGeneratedNodesAloneFuseRightly) {
  expect_lowering_keeps_results({.operations = 16, .heavy = false, .handwritten = false, .control_flow = false}, 200);
}

TEST(RandomGraphs, ThatOutgrowOneKernelAreCutRightly) {
  expect_lowering_keeps_results({.operations = 100, .other_types = false, .most_elements = 60}, 20);
}

}  // namespace
}  // namespace ingot::test
