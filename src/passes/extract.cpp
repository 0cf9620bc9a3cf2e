#include "passes/extract.h"

#include <algorithm>
#include <set>

#include "reference/evaluate.h"

namespace ingot::passes {

Value copy_with_sources(Builder& builder, const Graph& graph, Value value, Values& known) {
  known.resize(graph.value_count());
  std::set<int> needed;
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (known[next.id()] || !needed.insert(next.node().id).second) continue;
    pending.insert(pending.end(), next.node().inputs.begin(), next.node().inputs.end());
  }
  for (const int id : needed) {
    const Node& node = graph.nodes()[id];
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(known[input.id()]);
    builder.set_origin(node.origin);
    std::ranges::copy(builder.copy(node, inputs), known.begin() + node.first_value_id);
  }
  return known[value.id()];
}

Tensor constant_elements(const Graph& graph, Value value, const Dims& shape, const Position& source) {
  Builder builder;
  Values known;
  builder.output("", builder.reindex(copy_with_sources(builder, graph, value, known), shape, {source}));
  return reference::evaluate(builder.finish(), {})[0];
}

}  // namespace ingot::passes
