#pragma once

#include "tune/worker/test_problem.h"

namespace ingot::worker {

/// `count` elements of a heavy step's result, from `first` on along the last axis, worked out in double from the views.
std::vector<double> expected_elements(const TestProblem& problem, const Shape& first, int64_t count);

}  // namespace ingot::worker
