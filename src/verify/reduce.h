#pragma once

#include "verify/culprit.h"

namespace ingot::verification {

/// A failing case that can be handed to others.
struct Reduced {
  Case given;
  bool has_fresh_weights = false;
  bool has_fresh_inputs = false;
};

/// Replaces the weights and inputs by random ones of about their magnitude, as far as the same culprit still fails
/// the case, and all names by numbers.
Reduced disguise(const Workbench& workbench, const Failure& failure, const Culprit& culprit,
                 const Tolerance& tolerance);

}  // namespace ingot::verification
