#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

#include "base/reporter.h"
#include "base/shape.h"

namespace ingot {

int available_cores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && quota > 0 && period > 0) {
    cores = std::min(cores, ceil_div(quota, period));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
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
