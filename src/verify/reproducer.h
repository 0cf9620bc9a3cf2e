#pragma once

#include "verify/root_cause.h"

namespace ingot::verification {

/// A failing case that can be handed to others.
struct Reproducer {
  Case given;
  bool has_fresh_weights = false;
  bool has_fresh_inputs = false;
};

/// Replaces the weights and inputs by random ones of similar magnitude, where the case then still fails for the same
/// root cause. Replaces all names by numbers.
Reproducer make_reproducer(const Rebuilder& rebuilder, const FailingCase& failure, const RootCause& root_cause,
                           const Tolerance& tolerance);

}  // namespace ingot::verification
