#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/threads/thread_pool.h"

namespace ingot::cpu {

/// A part of a job: the tasks from `begin` up to `end`. A thread may get several, one after another.
struct Share {
  int thread = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool continues = false;  ///< Whether the thread's last share ended here, so that its workspace is as that left it.
};

/// The threads for one job. A task's result must not depend on which share it falls in.
class Team {
 public:
  /// For a job of about that many single-thread cycles.
  Team(int size, double cycles)
      : size_(size),
        most_shares_(static_cast<int>(std::clamp<double>(cycles / size / share_cycles, 1, most_pieces_per_thread))) {}

  int size() const { return size_; }

  /// Calls `work` on even shares of `tasks`. A long job has several for each thread, so that a
  /// slow thread does not hold up the rest.
  template <typename Work>
  void share_out(int64_t tasks, const Work& work) const {
    if (tasks <= 0) return;
    const auto threads = static_cast<int>(std::min<int64_t>(size_, tasks));
    if (threads == 1) return work(Share{0, 0, tasks});
    const auto shares = static_cast<int>(std::clamp<int64_t>(tasks / threads, 1, most_shares_));
    const auto run_piece = [&work, tasks, shares, pieces = threads * shares](int thread, int piece) {
      work(Share{thread, tasks * piece / pieces, tasks * (piece + 1) / pieces,
                 piece / shares == thread && piece % shares > 0});
    };
    const auto call = [](const void* context, int thread, int piece) {
      (*static_cast<decltype(&run_piece)>(context))(thread, piece);
    };
    run_on_pool({threads, shares, call, &run_piece});
  }

 private:
  static constexpr double share_cycles = 30'000;

  int size_;
  int most_shares_;
};

}  // namespace ingot::cpu
