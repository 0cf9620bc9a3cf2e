#include "passes/recognize/pattern_origin.h"

#include <algorithm>
#include <map>
#include <set>

namespace ingot::passes {

void attribute_to_pattern(Builder& builder, Value argument, Value result) {
  std::map<int, const Node*> between;
  for (Values pending = {result}; !pending.empty();) {
    const Node& node = pending.back().node();
    pending.pop_back();
    if (node.id <= argument.node().id || !between.emplace(node.id, &node).second) continue;
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  Origin origin;
  std::set<int> reached = {argument.node().id};
  for (const auto& [id, node] : between) {
    if (std::ranges::none_of(node->inputs, [&](Value input) { return reached.contains(input.node().id); })) continue;
    reached.insert(id);
    origin = origin.merged(node->origin);
  }
  builder.set_origin(origin);
}

}  // namespace ingot::passes
