#include "base/text.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "plan/lower.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"

namespace ingot::test {
namespace {

/// INGOT_TEST_SEEDS="FIRST:LAST" takes the place of the usual seeds, for a longer search or to see one failure.
void expect_lowering_keeps_results(const RandomGraphOptions& options, uint64_t count) {
  const std::vector<std::string> range = split(environment("INGOT_TEST_SEEDS"), ':');
  const uint64_t first = range.size() == 2 ? std::stoull(range[0]) : 1;
  const uint64_t last = range.size() == 2 ? std::stoull(range[1]) : count;
  for (uint64_t seed = first; seed <= last && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph random = random_graph(seed, options);
    Program program;
    try {
      verify(random.graph);
      program = lower(random.graph, seed % 2 == 0 ? Device::Kind::cpu : Device::Kind::cuda);
      for (const auto& inputs : {random.inputs, random_inputs(random.graph, ~seed)}) {
        const std::vector<Tensor> want = reference::evaluate(random.graph, inputs);
        EXPECT_TRUE(outputs_agree(run_program(program, inputs), want, random.tolerance));
      }
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
    EXPECT_FALSE(testing::Test::HasFailure()) << to_string(random.graph) << to_string(program);
  }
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
