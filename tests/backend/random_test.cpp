#include "backend/device_test.h"
#include "base/text.h"
#include "support/random_graph.h"

namespace ingot::test {
namespace {

class RandomGraphs : public DeviceTest {
 protected:
  /// A GPU compiles each kernel, so it takes fewer. INGOT_TEST_SEEDS="FIRST:LAST" sets the seeds for either.
  void expect_graphs_match(RandomGraphOptions options, uint64_t count) {
    options.control_flow = false;
    const std::vector<std::string> range = split(environment("INGOT_TEST_SEEDS"), ':');
    const uint64_t first = range.size() == 2 ? std::stoull(range[0]) : 1;
    const uint64_t last = range.size() == 2                 ? std::stoull(range[1])
                          : GetParam() == Device::Kind::cpu ? count
                                                            : count / 10;
    for (uint64_t seed = first; seed <= last; ++seed) {
      SCOPED_TRACE(seed);
      const RandomGraph random = random_graph(seed, options);
      expect_matches(
          random.graph, {random.inputs, random_inputs(random.graph, ~seed)},
          [&](const Tensors& got, const Tensors& want) { return outputs_agree(got, want, random.tolerance); });
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, RandomGraphs, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name);

TEST_P(RandomGraphs, OfAllKindsMatch) {
  expect_graphs_match({}, 150);
}

TEST_P(RandomGraphs, OfFusedKernelsMatch) {
  expect_graphs_match({.operations = 16, .heavy = false, .handwritten = false}, 200);
}

TEST_P(RandomGraphs, WithLongAxesMatch) {
  expect_graphs_match({.operations = 8, .longest_axis = 70, .most_elements = 12'000}, 60);
}

}  // namespace
}  // namespace ingot::test
