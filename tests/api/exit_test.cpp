#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io/file.h"
#include "base/parallel.h"
#include "helpers.h"
#include "host_driver.h"

namespace ingot::test {
namespace {

constexpr int own_status = 42;

int status_of(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) != child) return -1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

using Command = std::vector<std::string>;

pid_t start_host(Command command) {
  // What is still in use at exit is left to the system on purpose.
  command.insert(command.begin(), {"env", "LSAN_OPTIONS=detect_leaks=0", "timeout", "100"});
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  EXPECT_EQ(posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ), 0);
  return child;
}

int exit_count() {
  return rounds(hardware() == Hardware::cpu ? 4 : 2, hardware() == Hardware::gpu ? 10 : 100);
}

/// Runs a host several times, some at once, and gives it a longer delay each time: from the very start of its
/// threads' first calls to well into their steady state.
void expect_own_status(const std::string& host, const std::string& argument) {
  const int count = exit_count();
  const int longest_delay_us = hardware() == Hardware::gpu ? 3'000'000 : 100'000;
  std::vector<pid_t> running;
  for (int round = 0; round < count; ++round) {
    const int delay_us = longest_delay_us / (count * count) * round * round;
    running.push_back(start_host({own_folder() + "/" + host, argument, std::to_string(delay_us)}));
    if (running.size() < available_cores() && round + 1 < count) continue;
    for (const pid_t child : std::exchange(running, {})) EXPECT_EQ(status_of(child), own_status) << "round " << round;
  }
}

class Exiting : public testing::TestWithParam<const char*> {};

TEST_P(Exiting, KeepsTheProgramsOwnStatus) {
  expect_own_status("exiting_host", GetParam());
}

INSTANTIATE_TEST_SUITE_P(With, Exiting,
                         testing::Values("global", "atexit", "running", "running_off_main", "building", "tuning",
                                         "late_library", "main_thread_ended", "callback"),
                         [](const auto& way) { return way.param; });

TEST(Exit, FollowsTheClosingOfALibraryThatUsedIngot) {
  expect_own_status("closing_host", "twice");
  expect_own_status("closing_host", "at_exit");
}

TEST(Exit, FollowsTheClosingOfAWindow) {
  const std::string host = own_folder() + "/window_host";
  if (access(host.c_str(), X_OK) != 0 || status_of(start_host({"sh", "-c", "command -v xvfb-run >/dev/null"})) != 0) {
    GTEST_SKIP() << "optional: this needs Xlib and xvfb-run";
  }
  const std::string repeat = R"(for round in $(seq $1); do "$0"; [ $? = 42 ] || exit 1; done)";
  const std::string count = std::to_string(exit_count());
  EXPECT_EQ(status_of(start_host({"xvfb-run", "-a", "-s", "-noreset", "sh", "-c", repeat, host, count})), 0);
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
