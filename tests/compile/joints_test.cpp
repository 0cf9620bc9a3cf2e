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
  /// Each of the three layers took 1 ms, and an earlier plan has a tactic for each pair of them.
  Plan joined(const std::string& tactic, double ms) {
    Plan plan = lowered(
        "x = input f32[9, 8]; w = constant f32[8, 8] random(1); a = matmul(x, w); b = matmul(a, w); c = matmul(b, w);"
        "output c");
    for (Step& step : plan.main.steps) step.tuned_ms = 1;
    Plan earlier = {plan.target, plan.options, {}};
    for (const size_t first : {0, 1}) {
      Step& step = earlier.main.steps.emplace_back(
          as_joint(plan.main, first, 2, std::vector(plan.main.buffers.size(), 1)).value());
      step.tactic = {tactic};
      step.tuned_ms = ms;
    }
    Joining backend;
    join_steps(plan, backend, options_, {}, &earlier);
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
