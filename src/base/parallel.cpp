#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "base/io/cgroup.h"
#include "base/reporter.h"

namespace ingot {

int available_cores() {
  cpu_set_t mask;
  const int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  return static_cast<int>(std::clamp<int64_t>(cgroup_cores().value_or(cores), 1, cores));
}

void run_in_parallel(int64_t count, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  const auto drain = [&] {
    try {
      for (int64_t job = next++; job < count && !failed.test(); job = next++) {
        poll_cancellation();
        work(job);
      }
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };
  {
    const int64_t threads = count > 1 ? std::min<int64_t>(count, available_cores()) : 1;
    std::vector<std::jthread> others;
    for (int64_t started = 1; started < threads; ++started) {
      try {
        others.emplace_back(drain);
      } catch (const std::system_error&) {
        break;  // No more threads to be had: those that run do all the work.
      }
    }
    drain();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ingot
