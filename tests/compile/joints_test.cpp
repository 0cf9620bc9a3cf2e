// Which steps are joined.

#include "tune/joints.h"

#include "base/text.h"
#include "plan/archive/archive.h"
#include "plan/joint.h"
#include "plan/text.h"
#include "tuning.h"

namespace ingot::test {
namespace {

/// Offers a kernel for any two steps.
struct Joining final : Backend {
  std::vector<Finding> diagnose() override { return {}; }
  std::shared_ptr<DeviceHandle> open(int /*ordinal*/) override { return nullptr; }
  std::vector<Tactic> defaults(const Step& step, const StepOptions& /*options*/, const Target& /*target*/) override {
    return parts_of(step).size() == 2 ? std::vector<Tactic>{{"together"}, {"apart"}} : std::vector<Tactic>{{"alone"}};
  }
  bool is_tunable(const Step& /*step*/) override { return false; }
  Bytes compile(const Step& /*step*/, const StepOptions& /*options*/, const Target& /*target*/) override { return {}; }
};

class Joints : public Tuning {
 protected:
  Plan three_layers(int rows = 9) const {
    return lowered(fmt::format(
        "x = input f32[{}, 8]; w = constant f32[8, 8] random(1); a = matmul(x, w); b = matmul(a, w); c = matmul(b, w);"
        "output c",
        rows));
  }

  /// Each of the layers takes 1 ms, and `tactic` wins for each pair of them.
  Plan joined(const std::string& tactic, double ms) {
    Plan plan = three_layers();
    for (Step& step : plan.main.steps) step.tuned_ms = 1;
    Joining backend;
    join_steps(plan, backend, options_, [&](Plan& joints) {
      for (Step& step : joints.main.steps) {
        step.tactic = {tactic};
        step.tuned_ms = ms;
      }
    });
    return plan;
  }

  static std::string kinds_in(const Plan& plan) { return join(plan.main.steps, " ", kind_of); }
};

TEST_F(Joints, ReplaceOnlyTheStepsThatTheyBeat) {
  EXPECT_EQ(kinds_in(joined("together", 1.5)), "joint matmul");
  EXPECT_EQ(kinds_in(joined("together", 2.5)), "matmul matmul matmul");
  EXPECT_EQ(kinds_in(joined("together", 0)), "matmul matmul matmul");
  EXPECT_EQ(kinds_in(joined("apart", 1.5)), "matmul matmul matmul");
  options_.exclude_tactics = {"alone"};
  EXPECT_EQ(kinds_in(joined("together", 1.5)), "matmul matmul matmul");
}

TEST_F(Joints, OfAnEarlierPlanReturnInEqualSteps) {
  const Plan earlier = joined("together", 1.5);
  Plan equal = three_layers(), larger = three_layers(10);
  for (Plan* plan : {&equal, &larger}) {
    join_as_in(earlier, *plan);
    reuse_tactics(*plan, earlier);
  }
  EXPECT_EQ(kinds_in(equal), "joint matmul");
  EXPECT_EQ(equal.main.steps[0].tactic.name, "together");
  EXPECT_EQ(kinds_in(larger), "matmul matmul matmul");
}

TEST_F(Joints, SurviveAnArchive) {
  const Plan plan = joined("together", 1.5);
  const LoneStep copy = read_step(write_step(plan.main.steps[0], plan.options));
  EXPECT_EQ(describe(copy.step), "matmul 1x9x8, 1x8x8 -> 1x9x8; then matmul 1x9x8, 1x8x8 -> 1x9x8");
  EXPECT_TRUE(is_scratch(copy.step, 0));
  EXPECT_FALSE(is_scratch(copy.step, 1));
}

TEST_F(Joints, AreChainsThatShareNoOtherMemory) {
  const Program program = lowered(R"(
    x = input f32[9, 8]; w = constant f32[8, 8] random(1); v = constant f32[8, 8] random(2); u = constant f32[16, 8] random(3)
    a = matmul(x, w); b = matmul(x, v); both = concat(a, b) axis=1; c = matmul(both, u); output c)")
                              .main;
  ASSERT_EQ(program.steps.size(), 3);
  const std::vector reads(program.buffers.size(), 1);
  EXPECT_FALSE(as_joint(program, 0, 2, reads));
  EXPECT_FALSE(as_joint(program, 1, 2, reads));
  EXPECT_FALSE(as_joint(program, 2, 2, reads));
}

}  // namespace
}  // namespace ingot::test
