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

/// Conv, MatMul or Attention.
bool is_heavy(const Node& node);

/// The values that depend on no input and no size.
ValueSet constant_values(const Graph& graph);

/// The values in which no element can be negative, but for the padding of a maximum.
ValueSet non_negative_values(const Graph& graph);

/// The inputs from which a node only picks its elements, as a Concat or a maximum does. They are its first.
Values moved_inputs(Value value);

/// Whether a node's result jumps when that input changes in its last place, as in a floor or a comparison.
bool is_discontinuous(const Node& node, int input);

/// The inputs that `is_picked` picks, and all that they are computed from, back to the nearest heavy nodes.
ValueSet values_feeding(const Graph& graph, const std::function<bool(const Node&, int input)>& is_picked);

/// What `value` is a reshape of, if nothing else reads that, or else `value` itself. No value if the reader that asks
/// is not alone in reading `value`.
Value owned_before_reshape(Value value, const Uses& uses);

}  // namespace ingot::passes
