#pragma once

#include "tune/worker/test_problem.h"

namespace ingot::worker {

/// `count` elements of a heavy step's result, from `first` on along the last axis, worked out in double from the views.
std::vector<double> expected_elements(const TestProblem& problem, const Shape& first, int64_t count);

/// Neighbouring elements of an output.
struct TailStore {
  int output = 0;
  int64_t first = 0;
  std::vector<double> values;
};

/// What the step's tail stores for the group of `results` that starts at that offset.
std::vector<TailStore> expected_tail_stores(const TestProblem& problem, int64_t result_offset,
                                            const std::vector<double>& results);

}  // namespace ingot::worker
