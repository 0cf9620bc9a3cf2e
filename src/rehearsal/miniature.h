#pragma once

#include "expr/sizes.h"
#include "graph/graph.h"
#include "rehearsal/allowance.h"
#include "rehearsal/stages.h"
#include "rehearsal/swatch.h"

namespace ingot::rehearsal {

/// A node, cut down to compute just a sample of its results.
struct Miniature {
  Op op;
  std::vector<Tensor> operands;
  Shape counts;  ///< The shape of each result.
  DataType element = DataType::float32;
  double weight = 1;         ///< Of a sum, each of whose terms stands for so many.
  bool reads_table = false;  ///< A Gather from stored rows, whose outliers its result must stand for.
  bool is_matched = false;   ///< A layer that meets the signals that it responds to most.

  struct Results {
    std::vector<Tensor> tensors;
    Stages stages;  ///< Of a float32 layer.
  };
  Results evaluate() const;
};

/// For a node that computes: not an input, a constant, a Reindex, a ReadSize, a plugin, or one with subgraphs.
Miniature miniature_of(const Node& node, std::span<const Swatch> inputs, const Sizes& sizes, int64_t rows,
                       Allowance& allowance);

}  // namespace ingot::rehearsal
