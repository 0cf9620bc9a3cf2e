#pragma once

#include "verify/root_cause.h"

namespace ingot::verification {

/// A failing case that can be handed to others.
struct Reduced {
  Case given;
  bool has_fresh_weights = false;
  bool has_fresh_inputs = false;
};

/// Replaces the weights and inputs by random ones of similar magnitude, where the case then still fails for the same
/// root cause. Replaces all names by numbers.
Reduced make_reproducer(const Rebuilder& rebuilder, const FailingCase& failure, const Culprit& culprit,
                        const Tolerance& tolerance);

}  // namespace ingot::verification
