#pragma once

#include "base/error.h"

namespace ingot::rehearsal {

// Work is counted in multiply-adds, and in what takes about as long.
constexpr double work_of_element = 32;
constexpr double work_of_rehearsal = 1 << 30;

/// The work that one node of the main graph may take, with all that is inside it.
class Allowance {
 public:
  /// Before a tensor is made. Throws if too little is left.
  void spend_on_elements(int64_t count) {
    const double work = work_of_tensor + work_of_element * static_cast<double>(count);
    if (work > left_) fail(Code::unsupported, "it would take too long");
    left_ -= work;
  }

  /// Never refuses, so that a layer of any size is rehearsed once.
  void spend_on_products(double multiply_adds) { left_ -= multiply_adds; }

  /// A loop stops here, and leaves the rest to its last trip.
  bool runs_low() const { return left_ < 3 * work_of_rehearsal; }

 private:
  static constexpr double work_of_tensor = 1 << 12;

  double left_ = 4 * work_of_rehearsal;
};

}  // namespace ingot::rehearsal
