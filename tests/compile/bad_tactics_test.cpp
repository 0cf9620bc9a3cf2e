// Whatever a tactic does, the build finishes, names it, and does not choose it. INGOT_DEVICE says where.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/text.h"
#include "faulty/backend.h"
#include "graph/text/text.h"
#include "reference/evaluate.h"
#include "runtime/checking.h"
#include "runtime/executor.h"
#include "support/tensors.h"
#include "tuning.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class Supervising : public Tuning {
 protected:
  Supervising()
      : Tuning(environment("INGOT_DEVICE").empty() ? Device::cpu() : Device::parse(environment("INGOT_DEVICE"))) {}

  /// Runs a plan of `one_matmul`, and compares it with the reference.
  void expect_right(const Plan& plan, const Interceptor& interceptor = {}) const {
    const Graph graph = parse_graph(one_matmul);
    Tensor x = random_tensor(DataType::float32, evaluate(graph.inputs()[0].shape(), plan.options.typical_sizes), 1);
    Executor executor(std::make_shared<Executable>(plan, faulty_backend(device_.kind).open(device_.ordinal)), 1);
    executor.intercept(interceptor);
    executor.enqueue(std::vector{Binding{x.raw_data(), x.shape(), false}}, std::vector<Binding>(1));
    EXPECT_TRUE(close_to(executor.fetch_outputs()[0], reference::evaluate(graph, {&x, 1})[0]));
  }

  void expect_recovery_from(const std::string& faults) {
    const Plan plan = tuned(lowered(one_matmul), faults);
    ASSERT_THAT(plan.main.steps.at(0).tactic.name, Not(StartsWith("test/")));
    expect_right(plan);
  }
};

struct Fault {
  std::string name;
  std::string report;
};

void PrintTo(const Fault& fault, std::ostream* out) {
  *out << fault.name;
}

class BadTactic : public Supervising, public testing::WithParamInterface<Fault> {};

TEST_P(BadTactic, IsNamedWithItsNodeAndDropped) {
  const auto& [name, report] = GetParam();
  if (name == "hang") worker_.timeout = Seconds(device_ == Device::cpu() ? 2 : 6);
  expect_recovery_from(name);
  EXPECT_THAT(warnings_,
              ElementsAre(StartsWith("node \"proj\" (matmul): dropped the tactic test/" + name + ", which " + report)));
  EXPECT_THAT(log_, HasSubstr("chose ")) << "the honest tactics are still timed";
}

INSTANTIATE_TEST_SUITE_P(
    Faults, BadTactic,
    testing::Values(Fault{"segfault", "crashed with SIGSEGV"}, Fault{"killed", "was killed by SIGKILL"},
                    Fault{"hang", "hung for"}, Fault{"poison", "broke the device"},
                    Fault{"throw", "failed to run: the library said no"}, Fault{"overrun", "wrote beyond its buffers"},
                    Fault{"underrun", "wrote beyond its buffers"},
                    Fault{"overrun_workspace", "wrote beyond its buffers"}, Fault{"idle", "left element 0 unwritten"},
                    Fault{"lie", "gave wrong results: element 959"}, Fault{"spoil_input", "gave wrong results"},
                    Fault{"vary", "gave results that vary"}, Fault{"crash_compiler", "crashed with SIGABRT"},
                    Fault{"syntax_error", "failed to compile: expected a semicolon"}),
    testing::PrintToStringParamName());

TEST_F(Supervising, ATacticMustLeaveTheRestOfAWiderTensorAlone) {
  Plan plan = lowered(one_matmul);
  plan.main.steps[0].outputs[0].strides[1] = 64;
  tuned(plan, "fill_gap");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/fill_gap, which wrote outside its output, at element 40")));
}

TEST_F(Tuning, Tf32PassesOnlyWhereItIsAllowed) {
  Plan plan = lowered(one_matmul);
  options_.exclude_tactics = {"[!t]*"};
  tuned(plan, "tf32,honest");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/tf32, which gave wrong results")));
  plan.options.allow_tf32 = true;
  tuned(plan, "tf32,honest");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Tuning, AKernelIsComparedWithThePlainTactic) {
  EXPECT_THAT(winner("lie,idle,slow", "x = input f32[batch, 3000]; y = normalize(x) axes=[1]; output y"),
              Not(StartsWith("test/")));
  EXPECT_THAT(warnings_,
              ElementsAre(HasSubstr("test/lie, which gave wrong results"), HasSubstr("test/idle, which left")));
}

TEST_F(Supervising, ATacticThatDoesNotSuitIsSkippedQuietly) {
  EXPECT_THAT(winner("unsuited,greedy"), Not(StartsWith("test/")));
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(log_, HasSubstr("skipped  test/unsuited: these sizes do not suit it"));
  EXPECT_THAT(log_, HasSubstr("skipped  test/greedy: it needs"));
}

TEST_F(Supervising, ACrashThatNoTacticCausesLeavesTheStepItsDefault) {
  EXPECT_EQ(winner("slow,crash_listing"), "test/slow");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("could not be tuned: the worker crashed with SIGSEGV")));
}

TEST_F(Supervising, ATacticThatCrashedTwiceIsNeverTriedAgain) {
  for (int build = 0; build < 2; ++build) {
    winner("segfault");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/segfault")));
  }
  EXPECT_THAT(winner("segfault", "a = input f32[9, 7]; b = input f32[7, 5]; y = matmul(a, b); output y"),
              Not(StartsWith("test/")));
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(log_, HasSubstr("test/segfault: it was bad twice before"));
}

TEST_F(Supervising, ABanHoldsInAnUntimedBuildToo) {
  const auto untimed_choice = [&] {
    options_.time_limit = 0;
    const std::string name = winner("segfault");
    options_.time_limit.reset();
    return name;
  };
  EXPECT_EQ(untimed_choice(), "test/segfault");
  for (int build = 0; build < 2; ++build) winner("segfault");
  EXPECT_THAT(untimed_choice(), Not(StartsWith("test/")));
}

TEST_F(Supervising, AKillFromOutsideIsNotHeldAgainstATactic) {
  for (const auto handler : {SIG_IGN, SIG_IGN, SIG_DFL, SIG_DFL, SIG_DFL}) {
    std::signal(SIGCHLD, handler);
    winner("killed");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/killed")));
  }
}

TEST_F(Supervising, TheWorkerMayBeKilledAtAnyMoment) {
  const std::string children = fmt::format("/proc/self/task/{}/children", gettid());
  if (!std::ifstream(children)) GTEST_SKIP() << "optional: this kernel does not list a process's children";
  options_.timing_cache = "";
  // The moments are spread over the calls of the progress callback, as counted in the last build that was left alone.
  const int moments = device_ == Device::cpu() ? 16 : 6;
  int calls_in_a_build = 0;
  for (int kills = 0, builds = 0; kills < moments; ++builds) {
    ASSERT_LT(builds, 10 * moments);
    int calls = 0;
    bool has_killed = false;
    options_.progress = [&](const Progress&) {
      pid_t worker = 0;
      if (!(std::ifstream(children) >> worker)) return true;
      if (calls++ == calls_in_a_build * kills / moments && builds > 0) has_killed = kill(worker, SIGKILL) == 0;
      return true;
    };
    expect_right(tuned(lowered(one_matmul), "honest"));
    EXPECT_THAT(warnings_, testing::Each(HasSubstr("which was killed by SIGKILL"))) << "moment " << kills;
    kills += has_killed ? 1 : 0;
    if (!has_killed) calls_in_a_build = calls;
  }
}

TEST_F(Supervising, AHostMayIgnoreSigchld) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_THAT(winner("segfault,overrun"), Not(StartsWith("test/")));
  std::signal(SIGCHLD, before);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/segfault, which crashed"), HasSubstr("test/overrun")));
}

std::atomic<int> broken_pipes = 0;
std::atomic<int> ended_children = 0;

TEST_F(Supervising, AHostMayHandleSigpipeAndReapEveryChild) {
  struct sigaction reap = {};  // Without SA_RESTART, so that it interrupts system calls.
  reap.sa_handler = [](int) {
    const int before = errno;
    ++ended_children;
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    errno = before;
  };
  const auto count_pipe = +[](int) { ++broken_pipes; };
  sigaction(SIGCHLD, &reap, nullptr);
  std::signal(SIGPIPE, count_pipe);
  const Plan plan = tuned(lowered(one_matmul), "segfault,killed");
  EXPECT_EQ(std::signal(SIGCHLD, SIG_DFL), reap.sa_handler);
  EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), count_pipe);
  EXPECT_GT(ended_children, 0);
  EXPECT_EQ(broken_pipes, 0);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/segfault"), HasSubstr("test/killed")));
  expect_right(plan);
}

TEST_F(Supervising, AnExcludedTacticIsNeverRun) {
  options_.exclude_tactics = {"test/seg*"};
  expect_recovery_from("segfault");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Supervising, TheTimeLimitEndsAHang) {
  options_.time_limit = 1;
  const Plan plan = tuned(lowered(one_matmul), "honest,hang");
  EXPECT_THAT(log_, HasSubstr("the time limit of 1 s left 1 of 1"));
  EXPECT_THAT(warnings_, IsEmpty());
  expect_right(plan);
}

TEST_F(Supervising, TheCheckingModeNamesABadTacticThatWasNotTuned) {
  options_.time_limit = 0;
  for (const auto& [fault, report] : {Fault{"overrun", "after its output 0"}, Fault{"underrun", "before its output 0"},
                                      Fault{"overrun_workspace", "after its workspace"}}) {
    const Plan plan = tuned(lowered(one_matmul), fault);
    EXPECT_TRUE(fails_with(Error::Code::internal, "node \"proj\" (matmul): step 1 (test/" + fault + ") wrote " + report,
                           [&] { expect_right(plan, checking_interceptor(Checks::bounds)); }));
  }
}

TEST_F(Supervising, WritingToADeadWorkerRaisesNoSigpipe) {
  WorkerProcess worker(worker_.program, device_);
  worker.stop();
  EXPECT_FALSE(worker.channel().send("anyone there?", std::chrono::seconds(1)));
}

/// The process that hangs in "test/hang", once there is one.
std::optional<pid_t> hanging_worker(const std::string& pid_file) {
  if (access(pid_file.c_str(), F_OK) != 0) return std::nullopt;
  return std::stoi(std::string(read_file(pid_file).text()));
}

TEST_F(Supervising, CancellingEndsAHangingWorker) {
  const std::string pid_file = folder_ + "/pid";
  setenv(pid_file_variable, pid_file.c_str(), 1);
  options_.progress = [&](const Progress&) { return !hanging_worker(pid_file); };
  EXPECT_TRUE(fails_with(Error::Code::cancelled, "while tuning", [&] { winner("hang"); }));
  unsetenv(pid_file_variable);
  EXPECT_EQ(waitpid(*hanging_worker(pid_file), nullptr, WNOHANG), -1) << "it is gone, and no zombie";
}

TEST_F(Supervising, NoWorkerOutlivesItsParent) {
  const std::string pid_file = folder_ + "/pid";
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t host = fork();
  if (host == 0) {
    setenv(pid_file_variable, pid_file.c_str(), 1);
    options_.progress = [&](const Progress&) { return !hanging_worker(pid_file) || raise(SIGKILL) != 0; };
    winner("hang");
    _exit(0);
  }
  waitpid(host, nullptr, 0);
  const pid_t orphan = hanging_worker(pid_file).value();
  bool has_ended = false;
  for (int tries = 0; tries < 1000 && !has_ended; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    has_ended = waitpid(orphan, nullptr, WNOHANG) == orphan;
  }
  if (!has_ended) kill(orphan, SIGKILL);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  EXPECT_TRUE(has_ended);
}

}  // namespace
}  // namespace ingot::test
