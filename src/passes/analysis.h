#pragma once

#include "graph/graph.h"

// Facts about all the values of a graph.

namespace ingot::passes {

/// A set of one graph's values.
class ValueSet {
 public:
  explicit ValueSet(const Graph& graph) : members_(graph.value_count()) {}

  bool contains(Value value) const { return members_[value.id()]; }
  void insert(Value value) { members_[value.id()] = true; }

 private:
  std::vector<bool> members_;
};

/// Conv, MatMul, or either kind of attention.
bool is_heavy(const Node& node);

/// The values that depend on no input and no size.
ValueSet constant_values(const Graph& graph);

/// The values in which no element can be negative, apart from the -inf padding of a max pool.
ValueSet non_negative_values(const Graph& graph);

/// The inputs whose elements a node copies unchanged, as a Concat or a max reduction does. They are its leading inputs.
Values moved_inputs(Value value);

/// Whether a change of one ulp in that input can make the result jump, as in a floor or a comparison.
bool is_discontinuous(const Node& node, int input);

/// The inputs that `is_picked` picks, and all that they are computed from, back to the nearest heavy nodes.
ValueSet values_feeding(const Graph& graph, const std::function<bool(const Node&, int input)>& is_picked);

/// No value unless `value` has a single reader. Otherwise its source if it is a reshape and that source's only reader,
/// or else `value` itself.
Value owned_before_reshape(Value value, const Uses& uses);

}  // namespace ingot::passes
