#include "lower/layouts.h"

#include <algorithm>
#include <numeric>

#include "kernel/cost.h"
#include "lower/views.h"

namespace ingot::lowering {
namespace {

/// Every order of the axes but the last is tried.
constexpr int max_reordered_rank = 5;

class LayoutChooser {
 public:
  LayoutChooser(const Graph& graph, const Uses& uses)
      : graph_(graph),
        uses_(uses),
        epochs_(size_epochs(graph)),
        costs_(kernel::estimate_costs(graph)),
        layouts_(graph) {}

  kernel::Layouts run() {
    // Backwards, so that a Concat has its own location before its parts are put there.
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (std::holds_alternative<op::Concat>(node->op)) place_parts(node->output());
      if (is_heavy(*node) && !layouts_.is_placed(node->output())) reorder_for_reader(node->output());
    }
    return std::move(layouts_);
  }

 private:
  bool is_read_by_a_step(Value value) const {
    return uses_.is_output(value) ||
           std::ranges::any_of(uses_.readers(value), [](const Node* reader) { return !kernel::is_generated(*reader); });
  }

  bool is_bound_for_memory(Value value) const {
    return layouts_.is_placed(value) || is_read_by_a_step(value) ||
           std::ranges::any_of(uses_.readers(value), [&](const Node* reader) {
             return std::holds_alternative<op::Reindex>(reader->op) && is_read_by_a_step(reader->output());
           });
  }

  /// Whether the value is written by a step of its own in any case, as the result of a pool is.
  bool has_own_step(Value value) const {
    return is_heavy(value.node()) || (value.as<op::Concat>() == nullptr && costs_[value.id()].row_length);
  }

  /// Kernels can access any location, but other steps restrict their views.
  bool can_lie_at(Value value, const kernel::Location& location) const {
    const Node& node = value.node();
    if (layouts_.is_placed(value) || uses_.is_output(value) || epochs_[node.id] != epochs_[location.owner.node().id]) {
      return false;
    }
    const bool can_be_written = is_heavy(node)
                                    ? view_for(node, result_slot, location.owner, location.offset).has_value()
                                    : value.as<op::Concat>() != nullptr || has_own_step(value);
    const auto can_read = [&](const Node* reader) {
      if (kernel::is_generated(*reader)) return true;
      for (int slot = 0; slot < reader->inputs.size(); ++slot) {
        if (reader->inputs[slot] == value && !view_for(*reader, slot, location.owner, location.offset)) return false;
      }
      return true;
    };
    return can_be_written && std::ranges::all_of(uses_.readers(value), can_read);
  }

  /// Where a Concat lies already, if its parts are side by side in a longer one.
  std::optional<kernel::Location> location_among_parts(Value concat, const Dims& starts) const {
    const Values& parts = concat.node().inputs;
    if (!layouts_.is_placed(parts[0])) return std::nullopt;
    kernel::Location whole = layouts_.of(parts[0]);
    whole.offset = at_position(whole.offset, identity_position(concat.shape()));
    for (size_t k = 0; k < parts.size(); ++k) {
      if (layouts_.of(parts[k]) != kernel::location_of_part(concat, whole, parts[k], starts[k])) return std::nullopt;
    }
    return whole;
  }

  void place_parts(Value concat) {
    const Values& parts = concat.node().inputs;
    const Dims starts = kernel::part_starts(concat.node());
    if (const auto whole = location_among_parts(concat, starts); whole && can_lie_at(concat, *whole)) {
      return layouts_.place(concat, *whole);
    }
    std::vector<std::optional<kernel::Location>> locations;
    for (size_t k = 0; k < parts.size(); ++k) {
      kernel::Location location = kernel::location_of_part(concat, layouts_.of(concat), parts[k], starts[k]);
      locations.push_back(can_lie_at(parts[k], location) ? std::optional(std::move(location)) : std::nullopt);
    }
    // If only kernels read the Concat, reading the parts where they are is cheaper than copying some of them.
    const bool is_free = std::ranges::all_of(parts, [&](Value part) { return has_own_step(part); }) &&
                         std::ranges::all_of(locations, [](const auto& location) { return location.has_value(); });
    if (!is_free && !is_bound_for_memory(concat)) return;
    for (size_t k = 0; k < parts.size(); ++k) {
      if (locations[k] && !layouts_.is_placed(parts[k])) layouts_.place(parts[k], *locations[k]);
    }
  }

  /// Looks for the order of axes in which the value's one reader, a Reindex, moves nothing.
  void reorder_for_reader(Value value) {
    const Node* reader = uses_.sole_reader(value);
    const auto* reindex = reader != nullptr ? std::get_if<op::Reindex>(&reader->op) : nullptr;
    if (reindex == nullptr || !reindex->guards.empty() || value.rank() > max_reordered_rank) return;
    if (product(reader->outputs[0].shape) != product(value.shape())) return;
    const Expr wanted = kernel::dense_offset(reader->output());
    if (flatten(reindex->source, value.shape()) == wanted) return;

    Axes order(value.rank());
    std::iota(order.begin(), order.end(), 0);
    while (std::next_permutation(order.begin(), order.end() - 1)) {
      Expr offset;
      for (const int axis : order) offset = offset * value.shape()[axis] + Expr::index(axis, value.shape()[axis]);
      if (at_position(offset, reindex->source) == wanted && view_for(value.node(), result_slot, value, offset)) {
        return layouts_.place(value, {value, offset});
      }
    }
  }

  const Graph& graph_;
  const Uses& uses_;
  std::vector<int> epochs_;
  std::vector<kernel::Cost> costs_;
  kernel::Layouts layouts_;
};

}  // namespace

std::vector<int> size_epochs(const Graph& graph) {
  std::vector<int> epochs;
  int epoch = 0;
  for (const Node& node : graph.nodes()) {
    epochs.push_back(epoch);
    if (!node.defines.empty()) ++epoch;
  }
  return epochs;
}

kernel::Layouts choose_layouts(const Graph& graph, const Uses& uses) {
  return LayoutChooser(graph, uses).run();
}

}  // namespace ingot::lowering
