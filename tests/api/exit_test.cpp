#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers.h"

namespace ingot::test {
namespace {

constexpr int own_status = 42;

int status_of(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) != child) return -1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int run_host(std::vector<std::string> command) {
  // What is still in use at exit is left to the system on purpose.
  command.insert(command.begin(), {"env", "LSAN_OPTIONS=detect_leaks=0", "timeout", "60"});
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  return posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ) == 0 ? status_of(child) : -1;
}

int exit_count() {
  return example::device() == Device::cpu() ? rounds(5, 100) : rounds(2, 10);
}

class Exiting : public testing::TestWithParam<const char*> {};

TEST_P(Exiting, KeepsTheProgramsOwnStatus) {
  const int count = exit_count();
  for (int round = 0; round < count; ++round) {
    // From the very start of the other threads' first call to well into their steady state.
    const int delay_us = (example::device() == Device::cpu() ? 100'000 : 3'000'000) / (count * count) * round * round;
    ASSERT_EQ(run_host({EXITING_HOST, GetParam(), std::to_string(delay_us)}), own_status) << delay_us << " us";
  }
}

INSTANTIATE_TEST_SUITE_P(With, Exiting,
                         testing::Values("global", "atexit", "late_call", "running", "running_off_main", "building",
                                         "late_library", "main_thread_ended", "callback"),
                         [](const auto& way) { return way.param; });

TEST(Exit, FollowsTheClosingOfALibraryThatUsedIngot) {
  for (int round = 0; round < exit_count(); ++round) ASSERT_EQ(run_host({CLOSING_HOST, USING_LIBRARY}), own_status);
}

TEST(Exit, FollowsTheClosingOfAWindow) {
#ifdef WINDOW_HOST
  const std::string repeat = "for round in $(seq $1); do \"$0\"; [ $? = 42 ] || exit 1; done";
  EXPECT_EQ(run_host({XVFB_RUN, "-a", "-s", "-noreset", "sh", "-c", repeat, WINDOW_HOST, std::to_string(exit_count())}),
            0);
#else
  GTEST_SKIP() << "this needs Xlib and xvfb-run";
#endif
}

TEST(Fork, MakesTheChildsCallsErrorsAndLeavesTheParentAlone) {
  std::optional<Engine> engine = build_quickly(example::dense_layer());
  std::optional<Context> context = engine->create_context();
  EXPECT_TRUE(computes_dense_layer(*engine));
  const pid_t child = fork();
  if (child == 0) {
    const auto refuses = [](const auto& call) { return fails_with(Code::device_unavailable, "forked", call); };
    const bool refused = refuses([&] { engine->run({{"x", dense_input()}}); }) && refuses([&] { context->wait(); }) &&
                         refuses([] { build_quickly(example::dense_layer()); });
    engine.reset();
    context.reset();
    _exit(refused ? own_status : 1);
  }
  EXPECT_EQ(status_of(child), own_status);
  EXPECT_TRUE(computes_dense_layer(*engine));
}

}  // namespace
}  // namespace ingot::test
