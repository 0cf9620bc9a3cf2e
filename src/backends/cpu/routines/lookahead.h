#pragma once

#include "backends/cpu/simd/tiles.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// A layer's tasks move through x, the residual and the result at an even pace. Where these are large and the weights
/// small, it is they that a task waits for, so each task fetches a stretch of them for later ones.
class Lookahead {
 public:
  /// Tasks may reach `spread` rows of the result away from their place in that order.
  Lookahead(const Step& step, const Sizes& sizes, int64_t weight_bytes, int64_t spread);

  /// The `number`th of so many equal parts of the rows from `begin` up to `end`.
  struct Stretch {
    int64_t begin = 0;
    int64_t end = 0;
    int64_t number = 0;
    int64_t parts = 1;
    bool is_first = false;  ///< Of its thread, which has not read the weights yet.

    Stretch part(int64_t which, int64_t count) const {
      return {begin, end, number * count + which, parts * count, is_first};
    }
  };

  /// Whether the weights stay in the cache, so that blocks of rows may be short.
  static bool keeps(int64_t weight_bytes);
  bool is_active() const { return is_active_; }
  /// What to fetch while that stretch is computed. `weights` are the next that will be read. The first span is left for
  /// the caller.
  Upcoming during(Stretch stretch, const Operands& operands, std::span<const float> weights) const;

 private:
  struct Stream {
    int operand = 0;
    int64_t bytes = 0;  ///< 0 if it is not fetched.
    double lead = 0;    ///< In rows.
  };

  double rows_ = 0;
  std::array<Stream, 3> streams_ = {};
  bool is_active_;
};

}  // namespace ingot::cpu
