#include "backends/cpu/threads/team.h"

#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/wait.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <latch>
#include <set>
#include <thread>
#include <utility>

namespace ingot::cpu {
namespace {

constexpr double long_job = 1e9;

int64_t count_threads() {
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::distance(begin(threads), end(threads));
}

/// Returns only if that many threads work at once.
void meet(int threads, const std::function<void()>& then = [] {}) {
  std::latch all(threads);
  Team(threads, 0).share_out(threads, [&](Share) {
    all.arrive_and_wait();
    then();
  });
}

TEST(Team, RunsEachTaskOnceWhateverTheSizesOfTeams) {
  for (int round = 0; round < 600; ++round) {
    const int size = 1 + round % 5, tasks = std::array{1, 2, 3, 100, 0, 17}[round % 6];
    std::vector<int> runs(tasks);
    std::vector<std::atomic<int>> at_work(size);
    Team(size, round % 7 < 3 ? 0 : long_job).share_out(tasks, [&](Share share) {
      ASSERT_LT(share.thread, size);
      EXPECT_EQ(++at_work[share.thread], 1);
      for (int64_t task = share.begin; task < share.end; ++task) ++runs[task];
      --at_work[share.thread];
    });
    ASSERT_THAT(runs, testing::Each(1));
  }
}

TEST(Team, WakesItsWorkersAfterAPause) {
  meet(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  meet(3);
}

TEST(Team, SeldomSpinsForJobsThatComeTooLate) {
  constexpr int jobs = 80;
  const std::thread::id caller = std::this_thread::get_id();
  // The worker's processor time between jobs. Always spinning would make most of these at least 200 us.
  std::vector<int64_t> idle_us;
  int64_t last_us = 0;
  for (int job = 0; job < jobs; ++job) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    meet(2, [&] {
      if (std::this_thread::get_id() == caller) return;
      timespec used = {};
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
      const int64_t now_us = used.tv_sec * 1'000'000 + used.tv_nsec / 1000;
      idle_us.push_back(now_us - std::exchange(last_us, now_us));
    });
  }
  std::ranges::sort(idle_us);
  EXPECT_LT(idle_us[jobs / 4], 190);
}

TEST(Team, LeavesAStalledThreadOnlyTheShareThatItHasBegun) {
  constexpr int tasks = 64;
  std::atomic<int64_t> done = 0;
  std::atomic<int64_t> stalled_with = 0;
  Team(2, long_job).share_out(tasks, [&](Share share) {
    int64_t none = 0;
    if (stalled_with.compare_exchange_strong(none, share.end - share.begin)) {
      while (done + stalled_with < tasks) std::this_thread::yield();
    }
    done += share.end - share.begin;
  });
  EXPECT_EQ(stalled_with, tasks / 2 / most_pieces_per_thread);
}

TEST(Team, WorksAloneWhileNoThreadCanStart) {
  std::jthread([] {
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    std::multiset<int> threads;
    Team(3, 0).share_out(3, [&](Share share) { threads.insert(share.thread); });
    EXPECT_THAT(threads, testing::ElementsAre(0, 0, 0));
    pthread_setattr_default_np(&usual);
    meet(3);
  }).join();
}

TEST(Team, EndsItsWorkersWithTheCallingThread) {
  const int64_t before = count_threads();
  std::jthread([] { meet(4); }).join();
  // The kernel lists a thread for a moment after it was joined.
  for (int tries = 0; tries < 500 && count_threads() > before; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_LE(count_threads(), before);
}

TEST(Team, HandsAnyThreadsExceptionToTheCallerOnceAllHaveStopped) {
  for (const int thrower : {0, 1, 2}) {
    std::latch all(3);
    std::atomic<int> ended = 0;
    const auto work = [&](Share share) {
      all.arrive_and_wait();
      if (share.thread == thrower) throw std::bad_alloc();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      ++ended;
    };
    EXPECT_THROW(Team(3, 0).share_out(3, work), std::bad_alloc);
    EXPECT_EQ(ended, 2);
  }
  meet(3);
}

TEST(Team, RoundsAsTheCallerDoesNow) {
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    meet(3, [&] {
      const volatile float tiny = 1e-20F;
      EXPECT_EQ(1 + tiny > 1, mode == FE_UPWARD);
    });
  }
}

TEST(Team, LeavesSignalsToTheHostsThreads) {
  std::atomic<int> listening = 0;
  meet(3, [&] {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    listening += sigismember(&blocked, SIGTERM) == 0 ? 1 : 0;
    EXPECT_EQ(sigismember(&blocked, SIGSEGV), 0);
  });
  EXPECT_EQ(listening, 1);
}

TEST(Team, StartsNewWorkersInAChildProcess) {
  meet(2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    meet(2);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ingot::cpu
