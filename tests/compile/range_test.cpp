// Tuning at several sizes, and picking among the tunings.

#include "base/text.h"
#include "runtime/tunings.h"
#include "tune/tuning_sizes.h"
#include "tuning.h"

namespace ingot::test {
namespace {

class TuningARange : public Tuning {
 protected:
  /// The other values of size 0, for a plan whose sizes are all typically `typical`.
  std::string other_sizes(std::string_view declarations, int64_t typical) const {
    Plan plan = lowered(fmt::format("{}; y = neg(x); output y", declarations));
    for (int id = 0; id < 2; ++id) plan.options.typical_sizes.set(id, typical);
    return join(other_tuning_sizes(plan), " ", [](const Sizes& sizes) { return std::to_string(*sizes.find(0)); });
  }
};

TEST_F(TuningARange, TheOtherSizesCoverItWhicheverIsTypical) {
  constexpr std::string_view up_to_32 = "size n min=1 max=32; x = input f32[n, 4]";
  EXPECT_EQ(other_sizes(up_to_32, 1), "8 32");
  EXPECT_EQ(other_sizes(up_to_32, 8), "32 1");
  EXPECT_EQ(other_sizes(up_to_32, 32), "8 1");
  EXPECT_EQ(other_sizes("size n min=20 max=30; x = input f32[n, 4]", 24), "");
}

TEST_F(TuningARange, OnlyABatchIsAssumedToGrow) {
  EXPECT_EQ(other_sizes("x = input f32[n, 4]", 1), "8 32");
  EXPECT_EQ(other_sizes("x = input f32[4, n]", 1), "");
}

TEST_F(TuningARange, SizesThatTheModelRefusesAreLeftOut) {
  EXPECT_EQ(other_sizes(R"(size n min=1 max=32; x = input f32[n, 4]; require 20 - n "too many")", 1), "8");
}

TEST_F(TuningARange, ARunTakesTheNearestTuning) {
  Plan plan = tuned(lowered("size n min=1 max=24; " + std::string(one_matmul).replace(14, 5, "n")), "");
  tune_across_range(plan, backend_for(device_.kind), {.time_limit = 0}, {});
  Step& step = plan.main.steps.at(0);
  ASSERT_EQ(step.other_tunings.size(), 2);
  ASSERT_EQ(step.other_tunings[1].sizes.find(0), 1);

  // Loading tells the tunings apart by their tactics, and running by a device that records what it prepares.
  struct Recorder final : Routine {
    std::string name;
    std::string* last = nullptr;
    std::unique_ptr<Launch> prepare(Queue& /*queue*/, const Sizes& /*sizes*/) const override {
      *last = name;
      return nullptr;
    }
  };
  step.tactic = {"for 24"};
  for (ingot::Tuning& tuning : step.other_tunings) tuning.tactic = {fmt::format("for {}", *tuning.sizes.find(0))};
  std::string last;
  const auto routine = load_tunings(step, plan.options, [&](const Step& tuned, const StepOptions& /*options*/) {
    auto recorder = std::make_unique<Recorder>();
    recorder->name = tuned.tactic.name;
    recorder->last = &last;
    return recorder;
  });
  const auto queue = backend_for(device_.kind).open(0)->create_queue(1);
  for (const auto& [rows, wanted] : {std::pair{1, "for 1"}, {3, "for 4"}, {9, "for 4"}, {11, "for 24"}}) {
    Sizes sizes;
    sizes.set(0, rows);
    routine->prepare(*queue, sizes);
    EXPECT_EQ(last, wanted) << rows;
    EXPECT_EQ(tactic_at(step, plan.options, sizes).name, wanted) << rows;
  }
}

}  // namespace
}  // namespace ingot::test
