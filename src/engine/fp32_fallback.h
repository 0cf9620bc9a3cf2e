#pragma once

#include <atomic>
#include <cstdint>

namespace ingot {

/// The runs of an engine, in any context, that overflowed float16.
struct OverflowCounts {
  std::atomic<int64_t> all = 0;
  std::atomic<int64_t> unchecked = 0;  ///< Nobody waited for these, so they gave wrong results.
};

/// When one context leaves float16, and when it returns. An overflow may come from a warm-up on uninitialised memory
/// or from one client of many, so it must not cost the speed of all later runs.
class Fp32Fallback {
 public:
  explicit Fp32Fallback(const OverflowCounts& engine) : engine_(&engine) {}

  /// Whether an overflow is so recent that even `enqueue` should wait for its run, to repeat it if need be.
  bool checks_every_run();
  /// Whether this run should not even try float16. Counts the run.
  bool skips_half();
  /// For a run in float16 that was waited for.
  void note_attempt(bool overflowed);

 private:
  const OverflowCounts* engine_;
  int64_t overflows_seen_ = 0;
  int64_t checks_left_ = 0;
  int overflows_in_a_row_ = 0;
  int skips_left_ = 0;
};

}  // namespace ingot
