#include "passes/drowning.h"

#include <algorithm>
#include <ranges>

#include "graph/inspect.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// A bias with this share in its layer's result counts, and it is drowned once the share is so many times smaller.
constexpr double share_that_counts = 1.0 / 8;
constexpr double drowning = 16;
constexpr int excusing_depth = 8;
constexpr double leap = 16;
/// A batch normalisation that is folded into a depthwise layer amplifies by up to half of this.
constexpr double leap_with_bias = 64;

class Excuser {
 public:
  Excuser(const Review& standard, Review& review) : standard_(standard), review_(review) {}

  /// A value's depth is how many more layers with a drowned bias than others lie on a path to it, since its last leap.
  /// Gives the greatest among the outputs.
  int walk(const Graph& graph, int depth_of_inputs) {
    std::vector<int> depths(graph.value_count());
    for (const Node& node : graph.nodes()) {
      int depth = std::holds_alternative<op::Input>(node.op) ? depth_of_inputs : 0;
      for (const Value input : node.inputs) depth = std::max(depth, depths[input.id()]);
      const int before = depth;
      for (const Graph* subgraph : subgraphs_of(node.op)) depth = std::max(depth, walk(*subgraph, before));
      for (int slot = 0; slot < node.outputs.size(); ++slot) {
        const Value value = node.output(slot);
        depths[value.id()] = leaps(value) ? 0 : std::max(depth + vote_of(value), 0);
        if (depths[value.id()] >= excusing_depth) leads_deep_.insert(value);
        if (depths[value.id()] > 0) drowned_.push_back(value);
      }
    }
    int depth = 0;
    for (const Output& output : graph.outputs()) depth = std::max(depth, depths[output.value.id()]);
    return depth;
  }

  bool excuse_all() {
    bool has_excused_a_layer = false;
    for (const Value value : drowned_ | std::views::reverse) {
      if (leads_deep_.contains(value)) leads_deep_.insert(value.node().inputs.begin(), value.node().inputs.end());
    }
    Misfits& misfits = review_.misfits;
    for (const Value value : drowned_) {
      if (!leads_deep_.contains(value)) continue;
      // It may have the fault from another branch, which has no excuse.
      if (std::ranges::any_of(value.node().inputs, [&](Value input) { return misfits.has(input); })) continue;
      has_excused_a_layer |= misfits.has(value) && is_heavy(value.node()) && !standard_.misfits.has(value);
      misfits.reasons.erase(value);
      misfits.sums.erase(value);
    }
    return has_excused_a_layer;
  }

 private:
  /// Whether it is far larger than all that it is made of. A sum is, until it is divided.
  bool leaps(Value value) const {
    const auto peak_of = [&](Value some) { return review_.peaks.contains(some) ? review_.peaks.at(some) : 0; };
    double before = 0;
    for (const Value input : value.node().inputs) before = std::max(before, peak_of(input));
    return !is_sum(value) && before > 0 && peak_of(value) > before * (vote_of(value) != 0 ? leap_with_bias : leap);
  }

  int vote_of(Value layer) const {
    const auto usual = standard_.shares_of_biases.find(layer);
    const auto here = review_.shares_of_biases.find(layer);
    if (usual == standard_.shares_of_biases.end() || here == review_.shares_of_biases.end()) return 0;
    return usual->second >= share_that_counts && here->second * drowning < usual->second ? 1 : -1;
  }

  const Review& standard_;
  Review& review_;
  Values drowned_;                         // Those of any depth, in order.
  std::set<Value, ValueLess> leads_deep_;  // Those that are deep enough, or lead to such a one.
};

}  // namespace

bool excuse_drowned(const Graph& graph, const Review& standard, Review& review) {
  Excuser excuser(standard, review);
  excuser.walk(graph, 0);
  return excuser.excuse_all();
}

}  // namespace ingot::passes
