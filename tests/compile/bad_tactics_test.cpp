// Whatever a tactic does, the build finishes, names it, and does not choose it.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "faulty/backend.h"
#include "support/tensors.h"
#include "tuning.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

struct Fault {
  std::string name;
  std::string report;
};

void PrintTo(const Fault& fault, std::ostream* out) {
  *out << fault.name;
}

class BadTactic : public Tuning, public testing::WithParamInterface<Fault> {};

TEST_P(BadTactic, IsNamedWithItsNodeAndDropped) {
  const auto& [name, report] = GetParam();
  if (name == "hang") worker_.patience = Seconds(2);
  EXPECT_THAT(winner(name), Not(StartsWith("test/")));
  EXPECT_THAT(warnings_,
              ElementsAre(StartsWith("node \"proj\" (matmul): dropped the tactic test/" + name + ", which " + report)));
  EXPECT_THAT(log_, HasSubstr("chose ")) << "the honest tactics are still timed";
}

INSTANTIATE_TEST_SUITE_P(
    Faults, BadTactic,
    testing::Values(Fault{"segfault", "crashed with SIGSEGV"}, Fault{"killed", "was killed by SIGKILL"},
                    Fault{"hang", "hung for 2 s"}, Fault{"poison", "broke the device: an illegal address"},
                    Fault{"throw", "failed to run: the library said no"}, Fault{"overrun", "wrote beyond its buffers"},
                    Fault{"underrun", "wrote beyond its buffers"},
                    Fault{"overrun_workspace", "wrote beyond its buffers"}, Fault{"idle", "left element 0 unwritten"},
                    Fault{"lie", "gave wrong results: element 959"}, Fault{"spoil_input", "gave wrong results"},
                    Fault{"vary", "gave results that vary"}, Fault{"crash_compiler", "crashed with SIGABRT"},
                    Fault{"syntax_error", "failed to compile: expected a semicolon"}),
    testing::PrintToStringParamName());

TEST_F(Tuning, ATacticMustLeaveTheRestOfAWiderTensorAlone) {
  Plan plan = lowered(one_product);
  plan.main.steps[0].outputs[0].strides[1] = 64;
  tuned(plan, "fill_gap");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/fill_gap, which wrote outside its output, at element 40")));
}

TEST_F(Tuning, Tf32PassesOnlyWhereItIsAllowed) {
  Plan plan = lowered(one_product);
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

TEST_F(Tuning, ATacticThatDoesNotSuitIsSkippedQuietly) {
  EXPECT_THAT(winner("unsuited,greedy"), Not(StartsWith("test/")));
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(log_, HasSubstr("skipped  test/unsuited: these sizes do not suit it"));
  EXPECT_THAT(log_, HasSubstr("skipped  test/greedy: it needs"));
}

TEST_F(Tuning, ACrashThatNoTacticCausesLeavesTheStepItsDefault) {
  EXPECT_EQ(winner("slow,crash_listing"), "test/slow");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("could not be tuned: the worker crashed with SIGSEGV")));
}

TEST_F(Tuning, ATacticThatCrashedTwiceIsNeverTriedAgain) {
  for (int build = 0; build < 2; ++build) {
    winner("segfault");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/segfault")));
  }
  EXPECT_THAT(winner("segfault", "a = input f32[9, 7]; b = input f32[7, 5]; y = matmul(a, b); output y"),
              Not(StartsWith("test/")));
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(log_, HasSubstr("test/segfault: it was bad twice before"));
}

TEST_F(Tuning, AKillFromOutsideIsNotHeldAgainstATactic) {
  for (int build = 0; build < 3; ++build) {
    winner("killed");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/killed")));
  }
}

TEST_F(Tuning, TheWorkerMayBeKilledAtAnyMoment) {
  const std::string children = fmt::format("/proc/self/task/{}/children", gettid());
  if (!std::ifstream(children)) GTEST_SKIP() << "this kernel does not list a process's children";
  options_.timing_cache = "";
  int kills = 0;
  for (int moment = 0; moment < 24; ++moment) {
    int countdown = moment;
    options_.progress = [&](const Progress&) {
      pid_t worker = 0;
      if (std::ifstream(children) >> worker && countdown-- == 0 && kill(worker, SIGKILL) == 0) ++kills;
      return true;
    };
    EXPECT_THAT(winner("honest"), testing::AnyOf("test/honest", StartsWith("onednn/"), HasSubstr("gemm")));
    EXPECT_THAT(warnings_, testing::Each(HasSubstr("which was killed by SIGKILL"))) << "moment " << moment;
  }
  EXPECT_GE(kills, 10);
}

TEST_F(Tuning, AHostMayIgnoreSigchld) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_THAT(winner("segfault,overrun"), Not(StartsWith("test/")));
  std::signal(SIGCHLD, before);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("test/segfault, which crashed"), HasSubstr("test/overrun")));
}

TEST_F(Tuning, WritingToADeadWorkerRaisesNoSigpipe) {
  WorkerProcess worker(worker_.program, Device::cpu());
  worker.stop();
  EXPECT_FALSE(worker.channel().send("anyone there?", std::chrono::seconds(1)));
}

/// The process that hangs in "test/hang", once there is one.
std::optional<pid_t> hanging_worker(const std::string& pid_file) {
  if (access(pid_file.c_str(), F_OK) != 0) return std::nullopt;
  return std::stoi(std::string(read_file(pid_file).text()));
}

TEST_F(Tuning, CancellingEndsAHangingWorker) {
  const std::string pid_file = folder_ + "/pid";
  setenv(pid_file_variable, pid_file.c_str(), 1);
  options_.progress = [&](const Progress&) { return !hanging_worker(pid_file); };
  EXPECT_TRUE(fails_with(Error::Code::cancelled, "while tuning", [&] { winner("hang"); }));
  unsetenv(pid_file_variable);
  EXPECT_EQ(waitpid(*hanging_worker(pid_file), nullptr, WNOHANG), -1) << "it is gone, and no zombie";
}

TEST_F(Tuning, NoWorkerOutlivesItsParent) {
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
