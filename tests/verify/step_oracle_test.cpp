#include "verify/step_oracle.h"

#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "tune/tactics.h"

namespace ingot::test {
namespace {

TEST(StepOracle, PassesCorrectTacticsAndGivesTheGraphsResults) {
  Backend& backend = backend_for(Device::Kind::cpu);
  const std::shared_ptr<DeviceHandle> device = backend.open(0);
  for_each_seed(100, [&](uint64_t seed) {
    const RandomGraph random = random_graph(seed, {.dynamic = false, .control_flow = false});
    Plan plan = {device->target(), {}, lower(random.graph, Device::Kind::cpu)};
    assign_tactics(plan, backend, {.time_limit = 0}, {});
    verification::NamedTensors inputs;
    for (const Value input : random.graph.inputs())
      inputs.emplace(input.as<op::Input>()->name, random.inputs[inputs.size()]);

    const auto engine = std::make_shared<const Executable>(std::move(plan), device);
    const verification::StepAudit audit = verification::audit_steps(engine, inputs);
    EXPECT_FALSE(audit.first_wrong) << audit.first_wrong->step->tactic.name << ": "
                                    << audit.first_wrong->difference.detail;
    EXPECT_TRUE(outputs_agree(audit.outputs, reference::evaluate(random.graph, random.inputs), random.tolerance));
  });
}

}  // namespace
}  // namespace ingot::test
