#include "base/error.h"
#include "compile/optimize.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"

namespace ingot::test {
namespace {

void expect_compiling_keeps_results(const passes::Options& options, const RandomGraphOptions& graphs, uint64_t count) {
  for_each_seed(count, [&](uint64_t seed) {
    RandomGraph random = random_graph(seed, graphs);
    const std::vector<Tensor> want = reference::evaluate(random.graph, random.inputs);
    const Graph optimized = passes::optimize(std::move(random.graph), options);
    const Program program = lower(optimized, options.device);
    EXPECT_TRUE(outputs_agree(run_program(program, random.inputs), want, random.tolerance))
        << to_string(random_graph(seed, graphs).graph) << "\n"
        << to_string(optimized) << "\n"
        << to_string(program);
  });
}

TEST(Pipeline, KeepsTheResultsOfRandomGraphsForCpus) {
  expect_compiling_keeps_results({Device::Kind::cpu}, {}, 200);
}

TEST(Pipeline, KeepsTheResultsOfLongRandomGraphsForCuda) {
  expect_compiling_keeps_results({Device::Kind::cuda}, {.operations = 40, .longest_axis = 8}, 60);
}

}  // namespace
}  // namespace ingot::test
