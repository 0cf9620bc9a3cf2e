#include "engine/fp32_fallback.h"

#include <algorithm>
#include <utility>

namespace ingot {

bool Fp32Fallback::checks_every_run() {
  if (const int64_t all = engine_->all; std::exchange(overflows_seen_, all) != all) {
    // Each run with wrong results makes the checks last 16 times as long, so there can be only a few such runs.
    constexpr int64_t fewest_checks = 256, most_growths = 10;
    checks_left_ = fewest_checks << 4 * std::clamp<int64_t>(engine_->unchecked - 1, 0, most_growths);
  }
  return checks_left_ > 0;
}

bool Fp32Fallback::skips_half() {
  if (skips_left_ == 0) return false;
  --skips_left_;
  return true;
}

void Fp32Fallback::note_attempt(bool overflowed) {
  if (!overflowed) {
    overflows_in_a_row_ = 0;
    if (checks_every_run()) --checks_left_;
    return;
  }
  // Where all inputs overflow, few runs should pay for both precisions.
  constexpr int most_doublings = 10;
  skips_left_ = (1 << overflows_in_a_row_) - 1;
  overflows_in_a_row_ = std::min(overflows_in_a_row_ + 1, most_doublings);
}

}  // namespace ingot
