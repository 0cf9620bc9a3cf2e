// Which tactic wins, and when a worker is needed at all.

#include <fcntl.h>
#include <sys/file.h>

#include "base/text.h"
#include "compile/compile.h"
#include "graph/text/text.h"
#include "tuning.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* missing_worker = "/nonexistent/ingot-worker";

int count_lines_with(const std::string& text, std::string_view words) {
  return static_cast<int>(std::ranges::count_if(
      split(text, '\n'), [&](const std::string& line) { return line.find(words) != std::string::npos; }));
}

TEST_F(Tuning, TheFasterTacticWinsAndGetsItsCode) {
  const Step step = tuned(lowered(one_matmul), "slow").main.steps[0];
  EXPECT_NE(step.tactic.name, "test/slow");
  EXPECT_EQ(step.code.text(), "code for " + step.tactic.name);
  EXPECT_THAT(log_, HasSubstr(" ms  test/slow"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Tuning, AStepRemembersWhyEachTacticLost) {
  using Reason = RejectedTactic::Reason;
  const std::string faults = "slow,lie,unsuited,unwanted";
  options_.exclude_tactics = {"test/unwanted"};
  const Plan cold = tuned(lowered(one_matmul), faults);
  const Step& step = cold.main.steps[0];
  const auto lost = [](const char* name, Reason reason, auto ms, const char* why) {
    return testing::Contains(testing::FieldsAre(name, reason, ms, HasSubstr(why)));
  };
  EXPECT_GT(step.tuned_ms, 0);
  EXPECT_THAT(step.rejected_tactics, lost("test/slow", Reason::slower, testing::Ge(30), ""));
  EXPECT_THAT(step.rejected_tactics, lost("test/lie", Reason::faulty, 0, "gave wrong results"));
  EXPECT_THAT(step.rejected_tactics, lost("test/unsuited", Reason::unsuited, 0, "these sizes"));
  EXPECT_THAT(step.rejected_tactics, lost("test/unwanted", Reason::excluded, 0, ""));
  EXPECT_EQ(std::ranges::count(step.rejected_tactics, step.tactic.name, &RejectedTactic::tactic), 0);
  worker_.program = missing_worker;
  EXPECT_EQ(bytes_of(tuned(lowered(one_matmul), faults)), bytes_of(cold));
}

TEST_F(Tuning, CorrectTacticsPassOnEveryKindOfHeavyStep) {
  for (const std::string type : {"f32", "f16", "bf16"}) {
    std::string graph = R"(
        a = input T[3, n, 1000]; b = input T[3, 17, 1000]; bt = transpose(b) order=[0, 2, 1]; c = constant T[17] random(1)
        r = input T[3, n, 17]
        m = matmul(a, bt, c, r) has_bias=true activation=gelu residual=after_activation
        x = input T[2, 19, n, 32]; w = constant T[48, 3, 3, 32] random(2); e = constant T[48] random(3)
        s = input T[2, 19, n, 48]
        same = conv(x, w, e, s) pads_begin=[1, 1] pads_end=[1, 1] has_bias=true activation=relu residual=before_activation
        g = constant T[12, 2, 3, 8] random(4)
        grouped = conv(x, g) groups=4 strides=[2, 1] dilations=[1, 2] pads_begin=[0, 2] pads_end=[1, 0]
        up = conv(x, g) groups=4 strides=[2, 3] pads_begin=[1, 0] transposed=true
        qs = input T[4, n, 6, 16]; q = transpose(qs) order=[0, 2, 1, 3]; k = input T[4, 2, 37, 16]; v = input T[4, 2, 37, 8]
        bias = input T[2, 6, n, 37]
        masked = attention(q, k, v, bias) scale=0.25 has_bias=true
        causal = attention(q, k, v) causal=true
        output m, same, grouped, up, masked, causal)";
    for (size_t at = 0; (at = graph.find(" T[")) != std::string::npos;) graph.replace(at + 1, 1, type);
    tuned(lowered(graph), "honest");
    EXPECT_THAT(warnings_, IsEmpty()) << type;
    EXPECT_GE(count_lines_with(log_, " ms  test/honest"), 6) << log_;
  }
}

TEST_F(Tuning, EqualStepsAreTunedOnce) {
  const Plan plan = tuned(lowered(R"(
      x = input f32[8, 16]; v = constant f32[16, 16] random(1); w = constant f32[16, 16] random(2)
      first = matmul(x, v); second = matmul(first, w)
      output second)"),
                          "slow");
  EXPECT_EQ(count_lines_with(log_, "test/slow"), 1);
  EXPECT_THAT(log_, HasSubstr("tuning node \"first\" (matmul) and 1 more like it"));
  EXPECT_EQ(plan.main.steps.at(1).tactic, plan.main.steps[0].tactic);
}

TEST_F(Tuning, AWarmCacheGivesTheSamePlanWithoutAWorker) {
  const Plan cold = tuned(lowered(one_matmul), "slow,honest");
  worker_.program = missing_worker;
  EXPECT_EQ(bytes_of(tuned(lowered(one_matmul), "slow,honest")), bytes_of(cold));
  EXPECT_THAT(warnings_, IsEmpty());

  Plan other_batch = lowered(one_matmul);
  other_batch.options.typical_sizes.set(0, 25);
  Plan other_library = lowered(one_matmul);
  other_library.target.libraries += ".1";
  for (const Plan& plan : {other_batch, other_library}) {
    tuned(plan, "slow,honest");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("no tuning worker could start")));
  }
}

TEST_F(Tuning, ExclusionsNeitherComeFromNorLeakIntoTheCache) {
  options_.exclude_tactics = {"[!t]*"};
  EXPECT_EQ(winner("slow"), "test/slow");
  options_.exclude_tactics = {};
  const std::string best = winner("slow");
  EXPECT_NE(best, "test/slow");
  options_.exclude_tactics = {best};
  EXPECT_NE(winner("slow"), best);
}

TEST_F(Tuning, AnExclusionMayHaveAnyLetterCase) {
  options_.exclude_tactics = {"TEST/Slow"};
  EXPECT_NE(winner("slow"), "test/slow");
  EXPECT_EQ(count_lines_with(log_, " ms  test/slow"), 0) << log_;
  options_.time_limit = 0;
  options_.timing_cache = "";
  EXPECT_NE(winner("slow"), "test/slow");
}

TEST_F(Tuning, ThePlainTacticRemainsWhenAllAreExcluded) {
  options_.exclude_tactics = {"*"};
  const Plan plan = lowered(one_matmul);
  EXPECT_EQ(winner("slow"),
            backend_for(Device::Kind::cpu).defaults(plan.main.steps[0], plan.options, plan.target).back().name);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("although it is excluded")));
}

TEST_F(Tuning, NoTimeMeansDefaultsAndNoWorker) {
  options_.time_limit = 0;
  worker_.program = missing_worker;
  EXPECT_EQ(winner("slow"), "test/slow");
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_EQ(winner("syntax_error,slow"), "test/slow");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/syntax_error, which does not compile")));
}

TEST_F(Tuning, TheTimeLimitCutsTuningShortAndCachesNothingUnfinished) {
  options_.time_limit = 0.5;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(winner("slow,hang"), "test/slow");
  EXPECT_LT(std::chrono::steady_clock::now() - start, worker_.timeout / 2);
  EXPECT_THAT(log_, HasSubstr("the time limit of 0.5 s left 1 of 1"));
  options_.time_limit.reset();
  worker_.program = missing_worker;
  winner("slow,hang");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("no tuning worker could start")));
}

TEST_F(Tuning, AWinnerThatTheBackEndNoLongerHasIsForgotten) {
  options_.exclude_tactics = {"[!t]*"};
  EXPECT_EQ(winner("old"), "test/old");
  EXPECT_EQ(winner("new"), "test/new");
}

TEST_F(Tuning, WithoutAWorkerTheBuildWarnsAndTakesDefaults) {
  for (const char* program : {missing_worker, "/bin/false", ""}) {
    worker_.program = program;
    EXPECT_EQ(winner("slow"), "test/slow");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("no tuning worker could start")));
  }
}

TEST_F(Tuning, WaitingForAnotherBuildIsNoHang) {
  Descriptor lock(open((cache_folder() + "/cpu.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  worker_.timeout = Seconds(0.5);
  const auto release = std::chrono::steady_clock::now() + 8 * worker_.timeout;
  options_.progress = [&](const Progress&) {
    if (std::chrono::steady_clock::now() > release) lock = Descriptor();
    return true;
  };
  winner("honest");
  EXPECT_FALSE(lock) << "the worker did not wait";
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Tuning, CompileFindsTheInstalledWorkerAndReportsEachPhase) {
  Imported model = {parse_graph("x = input f32[1, 16, 16, 32]; w = constant f32[32, 3, 3, 32] random(1); c = conv(x, "
                                "w); y = relu(c); output y"),
                    {}};
  std::vector<std::string> phases;
  const auto note_phase = [&](const Progress& progress) {
    if (phases.empty() || phases.back() != progress.phase) phases.push_back(progress.phase);
    return true;
  };
  const Reporter reporter([&](Severity, const std::string& message) { log_ += message + "\n"; }, note_phase);
  const Plan plan =
      compile(std::move(model), {Device::cpu()}, backend_for(Device::Kind::cpu).open(0)->target(), reporter);
  EXPECT_THAT(phases, testing::IsSupersetOf({"optimising", "tuning", "compiling"}));
  EXPECT_THAT(log_, HasSubstr("chose " + plan.main.steps.at(0).tactic.name));
}

}  // namespace
}  // namespace ingot::test
