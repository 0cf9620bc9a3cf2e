#pragma once

#include <omp.h>

#include <algorithm>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

namespace ingot::cpu {

/// Detects that the team's threads are being preempted, from the time that running in parallel saves or loses.
///
/// OpenMP's threads wait for each other by spinning. Where other work holds the cores, each job then loses whole time
/// slices, and a team is many times slower than one thread. So once the losses exceed the recent savings, jobs run on
/// one thread for a while. An occasional delay does not cause that.
class ContentionMonitor {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_suspended(Clock::time_point now) const { return now < suspended_until_; }

  void record(Clock::duration saved, Clock::time_point now) {
    balance_ = std::min(balance_ + saved, most_savings);
    if (balance_ >= -tolerated_loss) return;
    suspended_until_ = now + std::min(-balance_ * suspension_per_loss, longest_suspension);
    balance_ = {};
  }

 private:
  static constexpr Clock::duration most_savings = std::chrono::milliseconds(50);
  static constexpr Clock::duration tolerated_loss = std::chrono::milliseconds(2);
  static constexpr Clock::duration longest_suspension = std::chrono::milliseconds(500);
  static constexpr int suspension_per_loss = 16;

  Clock::duration balance_ = most_savings;
  Clock::time_point suspended_until_;
};

/// Whether the system has that many more threads to give, at once.
inline bool has_spare_threads(int count) {
  std::latch tried(1);
  std::vector<std::jthread> threads;
  try {
    while (std::ssize(threads) < count) threads.emplace_back([&] { tried.wait(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the count tells.
  }
  tried.count_down();
  return std::ssize(threads) == count;
}

/// Gives the calling thread a team of that size, if it can. OpenMP itself would end the process if it cannot.
inline bool start_team(int size) {
  thread_local int started = 1;
  if (size == 1 || size == started) return true;
  if (size > started && !has_spare_threads(size - started)) return false;
#pragma omp parallel num_threads(size)
  {
#pragma omp barrier
  }
  started = size;
  return true;
}

/// One thread's share of a job: the tasks from `begin` up to `end`.
struct Share {
  int thread = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

/// The threads for one job. A task's result must not depend on which share it falls in.
class Team {
 public:
  Team(int size, ContentionMonitor& monitor) : size_(size), monitor_(&monitor) {}

  int size() const { return size_; }

  /// Calls `work`, which must not throw, on even shares of `tasks`. Empty shares are left out.
  template <typename Work>
  void share_out(int64_t tasks, const Work& work) const {
    using Clock = ContentionMonitor::Clock;
    if (tasks <= 0) return;
    if (size_ == 1 || tasks == 1 || !start_team(size_)) return work(Share{0, 0, tasks});
    const Clock::time_point start = Clock::now();
    if (monitor_->is_suspended(start)) return work(Share{0, 0, tasks});

    // The quickest share is the one least likely to have been interrupted.
    Clock::rep quickest = Clock::duration::max().count();
#pragma omp parallel num_threads(size_) reduction(min : quickest)
    // OpenMP may grant fewer threads, as it does inside the host's own parallel region.
    for (int thread = omp_get_thread_num(); thread < size_; thread += omp_get_num_threads()) {
      const Share share = {thread, tasks * thread / size_, tasks * (thread + 1) / size_};
      if (share.begin == share.end) continue;
      const Clock::time_point begun = Clock::now();
      work(share);
      quickest = std::min(quickest, (Clock::now() - begun).count() / (share.end - share.begin));
    }
    const Clock::time_point end = Clock::now();
    monitor_->record(Clock::duration(quickest * tasks) - (end - start), end);
  }

 private:
  int size_;
  ContentionMonitor* monitor_;
};

}  // namespace ingot::cpu
