#pragma once

#include "passes/match.h"

// Reductions that are broadcast back over the value that they came from, as in a softmax or a normalisation.

namespace ingot::passes {

struct Statistic {
  Value of;  ///< Of the shape that the element's position ranges over.
  Axes axes;
};

/// `element`, if it is the `reduction` of the row that the identity position over `shape` lies in.
std::optional<Statistic> as_statistic(const ElementRef& element, Reduction reduction, const Dims& shape);
/// As `as_statistic`, for a sum that is divided by its count.
std::optional<Statistic> as_mean(const ElementRef& element, const Dims& shape);

}  // namespace ingot::passes
