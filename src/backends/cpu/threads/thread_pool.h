#pragma once

namespace ingot::cpu {

constexpr int most_threads = 1024;
constexpr int most_pieces_per_thread = 16;

/// Work in `threads * pieces_per_thread` pieces. Piece p belongs to thread `p / pieces_per_thread`, which takes its
/// own in order. A thread that has run out takes from the others.
struct Job {
  int threads = 1;
  int pieces_per_thread = 1;
  void (*run)(const void* context, int thread, int piece) = nullptr;
  const void* context = nullptr;
};

/// Runs the job on the calling thread, which is thread 0, and on its pool of workers. They start on first use, and end
/// with the calling thread.
///
/// No worker is waited for until it has begun a piece. So one that is asleep or preempted, or that the system could not
/// start, only leaves more for the others. If a piece throws, those not yet begun are skipped, and the caller gets the
/// exception when the rest have ended.
void run_on_pool(const Job& job);

}  // namespace ingot::cpu
