#pragma once

#include "passes/misfits.h"
#include "rehearsal/rehearse.h"

namespace ingot::passes {

/// Finds, in a rehearsal, the values whose tiny elements matter. Beside a value that underflow would spoil in part, it
/// carries the spoilt one on from node to node, until the damage either fades or takes over a result.
class UnderflowWatch {
 public:
  /// Damage to a result whose root mean square is below `faint` does not count yet.
  UnderflowWatch(const Graph& graph, double faint);

  void see_value(Value value, const Tensor& known);
  void see_computation(const rehearsal::Computation& computation);
  void see_output(Value value, const Tensor& sample);

  Values find_culprits();

 private:
  struct Shadow {
    Tensor exact;
    Tensor spoilt;
  };

  void find_owners(const Graph& graph);
  void keep_shadow(Value value, Shadow shadow);

  double faint_;
  std::map<Value, const Node*, ValueLess> owners_;  // Of the inputs of subgraphs.
  std::set<Value, ValueLess> tiny_;                 // The values with tiny elements.
  std::set<Value, ValueLess> damaged_;              // Those that have had a shadow.
  std::deque<Shadow> shadows_;                      // The latest.
  int64_t shadowed_elements_ = 0;
  Values blamed_;
};

}  // namespace ingot::passes
