#pragma once

#include "expr/sizes.h"
#include "graph/graph.h"

// What a rehearsal may cost. Work is counted in multiply-adds, and in what takes about as long.

namespace ingot::rehearsal {

/// The most elements in one tensor that a rehearsal makes.
constexpr int64_t most_elements = 1 << 25;

/// For each element.
constexpr int64_t work_of_sorting = 1 << 10;

/// Of a size that nothing gives a value.
int64_t guess_for(const Atom& size);

/// The most rows a tensor for which a rehearsal takes well under a second, but at least a few.
int64_t affordable_rows(const Graph& graph, const Sizes& typical);

/// The work that a rehearsal has left. It starts with a reserve, for loops and for sizes that depend on data.
class Allowance {
 public:
  Allowance();

  /// Adds enough for so many rows of the node, however large its weights are.
  void grant(const Node& node, const Sizes& sizes, int64_t rows);
  /// Before a tensor is made, each of whose elements is a sum of so many products. Throws if it is too much.
  void spend_on(const Shape& shape, int64_t products = 0);
  void spend_on_reading(const Tensor& tensor) { left_ -= static_cast<double>(tensor.element_count()); }
  /// What a loop that starts now must leave.
  double floor_for_loop() const;
  double left() const { return left_; }

 private:
  double left_;
};

}  // namespace ingot::rehearsal
