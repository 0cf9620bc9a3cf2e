#include "backends/cpu/team.h"

#include <gmock/gmock.h>
#include <pthread.h>

#include <atomic>

namespace ingot::cpu {
namespace {

using namespace std::chrono_literals;

constexpr ContentionMonitor::Clock::time_point noon(12h);

TEST(ContentionMonitor, AbsorbsAnOddDelay) {
  ContentionMonitor monitor;
  for (int round = 0; round < 10; ++round) {
    monitor.record(-30ms, noon);
    monitor.record(40ms, noon);
  }
  EXPECT_FALSE(monitor.is_suspended(noon));
}

TEST(ContentionMonitor, SuspendsATeamThatKeepsLosingAndThenTriesItAgain) {
  ContentionMonitor monitor;
  monitor.record(1h, noon);
  for (int job = 0; job < 7; ++job) monitor.record(-8ms, noon);
  EXPECT_TRUE(monitor.is_suspended(noon + 50ms));
  EXPECT_FALSE(monitor.is_suspended(noon + 1s));
}

TEST(Team, WorksAloneWhileNoThreadCanStart) {
  const auto count_shares = [] {
    ContentionMonitor monitor;
    std::atomic<int> shares = 0;
    Team(3, monitor).share_out(3, [&](Share) { ++shares; });
    return shares.load();
  };
  std::jthread([&] {
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    EXPECT_EQ(count_shares(), 1);
    pthread_setattr_default_np(&usual);
    EXPECT_EQ(count_shares(), 3);
  }).join();
}

TEST(Team, RunsEachTaskOnceWhetherSuspendedOrNot) {
  for (const bool is_suspended : {false, true}) {
    for (const int tasks : {1, 2, 3, 100}) {
      ContentionMonitor monitor;
      if (is_suspended) monitor.record(-1h, ContentionMonitor::Clock::now() + 1h);
      std::vector<int> runs(tasks);
      std::vector<int> shares(3);
      Team(3, monitor).share_out(tasks, [&](Share share) {
        ++shares[share.thread];
        for (int64_t task = share.begin; task < share.end; ++task) ++runs[task];
      });
      EXPECT_THAT(runs, testing::Each(1));
      EXPECT_EQ(std::ranges::count(shares, 1), is_suspended ? 1 : std::min(tasks, 3));
    }
  }
}

}  // namespace
}  // namespace ingot::cpu
