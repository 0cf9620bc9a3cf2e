#pragma once

#include <gtest/gtest.h>

#include <span>

#include "graph/graph.h"

// Seeded graphs on which any correct implementation agrees with the oracle: values stay moderate, and discontinuous
// functions get only exact inputs.

namespace ingot::test {

struct RandomGraphOptions {
  int operations = 12;       ///< Some make several nodes.
  bool dynamic = true;       ///< Sizes that the inputs bind, one of which may be 0.
  bool other_types = true;   ///< Integers, booleans, float64 and 16-bit floats beside float32.
  bool heavy = true;         ///< MatMul, Conv and Attention.
  bool handwritten = true;   ///< Scatter, Scan and TopK.
  bool control_flow = true;  ///< ReadSize, If and Loop.
  int64_t longest_axis = 6;  ///< Of an input. Raise it, with `most_elements`, to reach vector loops and tiles.
  int64_t most_elements = 600;
};

struct RandomGraph {
  Graph graph;
  std::vector<Tensor> inputs;
  double tolerance = 0;  ///< For `outputs_agree`; it depends on the narrowest float type in the graph.
};

RandomGraph random_graph(uint64_t seed, const RandomGraphOptions& options = {});

/// Other inputs for such a graph, with other sizes.
std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed);

/// Runs a test on the seeds from 1 to `count`, until it fails. For a longer search, or to see one failure again, set
/// INGOT_TEST_SEEDS to "FIRST:LAST".
void for_each_seed(uint64_t count, const std::function<void(uint64_t)>& test);

/// As `close_to` on each pair, but with the largest magnitude taken as at least 1, since a result may cancel to noise.
testing::AssertionResult outputs_agree(std::span<const Tensor> got, std::span<const Tensor> want, double tolerance);

}  // namespace ingot::test
