// Tactics that enlarge the weights give way where the whole plan would grow too much.

#include "tune/weight_budget.h"

#include "tuning.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

constexpr size_t small_bytes = 16 * 9 * 16 * sizeof(float);
constexpr size_t large_bytes = 4 * small_bytes;
constexpr const char* fourfold = "ingot/winograd_4x4";
constexpr const char* leaner = "ingot/winograd_2x2";

class WeightBudget : public Tuning {
 protected:
  WeightBudget() {
    for (TuningJob& job : jobs_) job.choices = {{fourfold}, {leaner}, {"ingot/gemm"}, {"ingot/plain"}};
  }

  /// Of the small layer and the large one.
  std::vector<std::string> tactics_with(size_t spare_bytes) {
    limit_weight_growth(jobs_, plan_, backend_for(Device::Kind::cpu), {}, spare_bytes);
    std::vector<std::string> names(2);
    for (const TuningJob& job : jobs_) names.at(is_large(job) ? 1 : 0) = job.choices.front().name;
    return names;
  }

  static bool is_large(const TuningJob& job) { return job.step().inputs[1].shape[0] == Expr(32); }

  Plan plan_ = lowered(R"(
      x = input f32[1, 20, 20, 16]; v = constant f32[16, 3, 3, 16] random(1); small = conv(x, v)
      y = input f32[1, 20, 20, 32]; w = constant f32[32, 3, 3, 32] random(2); large = conv(y, w)
      output small, large)");
  std::vector<TuningJob> jobs_ = collect_jobs(plan_);
};

TEST_F(WeightBudget, LeavesWhatFits) {
  EXPECT_THAT(tactics_with(2 * (small_bytes + large_bytes)), ElementsAre(fourfold, fourfold));
}

TEST_F(WeightBudget, TakesFromTheLargestWeightsFirstAndSaysWhy) {
  EXPECT_THAT(tactics_with(2 * (small_bytes + large_bytes) - 1), ElementsAre(fourfold, leaner));
  EXPECT_THAT(
      std::ranges::find_if(jobs_, is_large)->outcomes,
      ElementsAre(testing::FieldsAre(fourfold, RejectedTactic::Reason::unsuited, 0, testing::HasSubstr("memory"))));
}

TEST_F(WeightBudget, CountsASharedConstantOnce) {
  plan_.main.buffers.push_back(plan_.main.buffers[jobs_[0].step().inputs[1].buffer]);
  EXPECT_THAT(tactics_with(2 * (small_bytes + large_bytes) - 1), ElementsAre(fourfold, leaner));
}

TEST_F(WeightBudget, FallsBackToTheFastestOfTheLeanerTactics) {
  for (TuningJob& job : jobs_) {
    job.outcomes = {{fourfold, RejectedTactic::Reason::slower, 1},
                    {leaner, RejectedTactic::Reason::slower, 3},
                    {"ingot/gemm", RejectedTactic::Reason::slower, 2}};
  }
  EXPECT_THAT(tactics_with(0), ElementsAre(fourfold, "ingot/gemm"));
}

}  // namespace
}  // namespace ingot::test
