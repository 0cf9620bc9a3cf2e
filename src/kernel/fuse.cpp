#include "kernel/fuse.h"

#include <algorithm>
#include <deque>

#include "base/data_type.h"
#include "base/reporter.h"
#include "kernel/cost.h"
#include "kernel/group.h"

namespace ingot::kernel {
namespace {

constexpr Time never = std::numeric_limits<Time>::max();

/// How many times over a value may be computed before that counts as waste. It allows for some padding.
constexpr double tolerated_repeats = 1.5;
/// The arms of a small Concat share one launch, which is worth some wasted lanes.
constexpr double guarded_discount = 3;
constexpr int max_recomputed_operations = 6;

/// Visits the nodes from last to first. On reaching a value, it knows every kernel that reads it, and at which
/// positions. The value is then computed by each of them, or stored by one of them for the others, or given a new
/// kernel.
class Fuser {
 public:
  Fuser(const Graph& graph, const Layouts& layouts, const std::vector<Need>& needs)
      : graph_(graph),
        layouts_(layouts),
        costs_(estimate_costs(graph)),
        demands_(graph.value_count()),
        needed_at_(graph.value_count()) {
    for (const Need& need : needs) require(need.value, need.time);
    Time barrier = -1;
    for (const Node& node : graph.nodes()) {
      barriers_.push_back(barrier);
      if (!node.defines.empty()) barrier = time_of(node);
    }
  }

  std::vector<FusedKernel> run() {
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      poll_cancellation();
      if (is_generated(*node)) {
        decide(node->output());
      } else {
        for (int slot = 0; slot < node->outputs.size(); ++slot) publish(node->output(slot), time_of(*node));
      }
    }
    std::vector<FusedKernel> kernels;
    for (; !drafts_.empty(); drafts_.pop_back()) {
      kernels.push_back(drafts_.back().group.finish(layouts_));
      kernels.back().time = drafts_.back().time;
    }
    return kernels;
  }

 private:
  struct Draft {
    Group group;
    Time time = 0;
    Time ready = 0;    ///< When the last thing that it is known to load is stored.
    int demanded = 0;  ///< How many of its elements are listed among the demands.
  };

  /// The elements of one value in one kernel.
  struct Demand {
    int draft = 0;
    std::vector<int> elements;
  };

  void require(Value value, Time time) {
    needed_at_[value.id()] = std::min(needed_at_[value.id()].value_or(never), time);
  }

  /// Leaves one entry for each kernel.
  std::vector<Demand>& merged_demands(Value value) {
    std::vector<Demand>& demands = demands_[value.id()];
    std::ranges::stable_sort(demands, {}, &Demand::draft);
    std::vector<Demand> merged;
    for (const Demand& demand : demands) {
      if (merged.empty() || merged.back().draft != demand.draft) merged.push_back({demand.draft, {}});
      merged.back().elements.push_back(demand.elements[0]);
    }
    return demands = std::move(merged);
  }

  void decide(Value value) {
    const std::vector<Demand>& demands = merged_demands(value);
    const bool is_needed = needed_at_[value.id()].has_value();
    if ((!is_needed && demands.empty()) || product(value.shape()) == Expr(0)) return;
    if (value.as<op::Concat>() != nullptr && is_built_in_place(value)) return store_concat(value);

    const Cost& cost = costs_[value.id()];
    if (cost.row_length) {
      for (const Demand& demand : demands) {
        for (const int element : demand.elements) drafts_[demand.draft].group.find_columns(element, *cost.row_length);
      }
    }

    const bool can_skip_memory = !is_needed && std::ranges::all_of(demands, [&](auto& d) { return can_expand(d); });
    if (can_skip_memory && (is_free(value) || !is_wasteful(value, demands))) return expand_all(demands);
    if (store_from_a_reader(value)) return;
    // Reading two inputs twice moves fewer bytes than storing and reloading their result, and saves a launch.
    if (can_skip_memory && is_light(cost) && cost.streams.size() <= 2 && demands.size() <= 2) {
      return expand_all(demands);
    }

    if (value.as<op::Concat>() != nullptr) return store_concat(value);
    start(Group(value), value);
    publish(value, time_of(value.node()));
  }

  static bool is_light(const Cost& cost) { return !cost.is_costly && cost.operations <= max_recomputed_operations; }

  /// Whether computing a value again is no worse than loading it.
  bool is_free(Value value) const {
    // Given its statistic, a centred row is as cheap as the row, which may be of a narrower type too.
    if (value.is(Function::sub) && value.input(1).as<op::Reindex>() != nullptr &&
        costs_[value.input(1).input(0).id()].row_length && !costs_[value.input(0).id()].row_length) {
      value = value.input(0);
    }
    const Cost& cost = costs_[value.id()];
    const bool widens = value.is(Function::cast) && size_of(value.element()) > size_of(value.input(0).element());
    return value.as<op::Reindex>() != nullptr || widens || (is_light(cost) && cost.streams.size() <= 1);
  }

  bool is_wasteful(Value value, std::span<const Demand> demands) const {
    double evaluations = 0;
    for (const Demand& demand : demands) {
      const Group& group = drafts_[demand.draft].group;
      for (const int element : demand.elements) {
        const bool is_discounted = !group.elements()[element].guards.empty() && !costs_[value.id()].folds;
        evaluations += group.evaluations(element) / (is_discounted ? guarded_discount : 1);
      }
    }
    return evaluations > tolerated_repeats * estimated_count(value.shape());
  }

  bool can_expand(const Demand& demand) const {
    return std::ranges::all_of(demand.elements, [&](int element) {
      return drafts_[demand.draft].group.can_expand(element, static_cast<int>(demand.elements.size()));
    });
  }

  void expand_all(std::span<const Demand> demands) {
    for (const Demand& demand : demands) {
      for (const int element : demand.elements) drafts_[demand.draft].group.expand(element);
      list_new_demands(demand.draft);
    }
  }

  void list_new_demands(int index) {
    Draft& draft = drafts_[index];
    for (; draft.demanded < draft.group.elements().size(); ++draft.demanded) {
      const ElementExpr& element = draft.group.elements()[draft.demanded];
      if (element.kind == ElementExpr::Kind::loaded) demands_[element.value.id()].push_back({index, {draft.demanded}});
    }
  }

  /// Has a kernel that needs the value anyway store it too. That kernel must be able to run before all other readers.
  bool store_from_a_reader(Value value) {
    std::vector<Demand>& demands = demands_[value.id()];
    std::ranges::stable_sort(demands, {}, [&](const Demand& demand) { return drafts_[demand.draft].time; });
    for (auto host = demands.begin(); host != demands.end(); ++host) {
      Time deadline = needed_at_[value.id()].value_or(never);
      const auto rival = host == demands.begin() ? host + 1 : demands.begin();
      if (rival != demands.end()) deadline = std::min(deadline, drafts_[rival->draft].time);

      Draft& draft = drafts_[host->draft];
      const Time time = draft.time < deadline ? draft.time : std::max(time_of(value.node()), draft.ready + 1);
      if (time >= deadline || !can_expand(*host) || (!is_free(value) && is_wasteful(value, {&*host, 1}))) continue;
      const auto stored = std::ranges::find_if(host->elements, [&](int e) { return draft.group.can_store(e); });
      if (stored == host->elements.end()) continue;

      draft.time = time;
      draft.group.store(*stored);
      expand_all({&*host, 1});
      demands.erase(host);
      publish(value, time);
      return true;
    }
    return false;
  }

  bool is_in_place(Value concat, int part, const Dims& starts) const {
    const Value value = concat.input(part);
    return layouts_.is_placed(value) &&
           layouts_.of(value) == location_of_part(concat, layouts_.of(concat), value, starts[part]);
  }

  bool is_built_in_place(Value concat) const {
    const Dims starts = part_starts(concat.node());
    for (int part = 0; part + 1 < starts.size(); ++part) {
      if (is_in_place(concat, part, starts)) return true;
    }
    return layouts_.is_placed(concat);
  }

  /// Whether one kernel for these parts of a Concat would compute each without waste. It computes all in every lane.
  bool can_share_a_kernel(std::span<const Value> parts) const {
    double lanes = 0;
    for (const Value part : parts) lanes += estimated_count(part.shape());
    return parts.size() <= max_concat_parts && std::ranges::all_of(parts, [&](Value part) {
             const Cost& cost = costs_[part.id()];
             const bool is_large = lanes <= guarded_discount * tolerated_repeats * estimated_count(part.shape());
             return !cost.folds && (is_large || !cost.is_costly);
           });
  }

  /// Gives each run of parts that are not in place a kernel.
  void store_concat(Value concat) {
    const std::span<const Value> parts = concat.node().inputs;
    const Dims starts = part_starts(concat.node());
    for (int first = 0, last = 1; first < parts.size(); first = last++) {
      if (is_in_place(concat, first, starts)) {
        require(parts[first], time_of(concat.node()));
        continue;
      }
      while (last < parts.size() && !is_in_place(concat, last, starts) &&
             can_share_a_kernel(parts.subspan(first, last + 1 - first))) {
        ++last;
      }
      if (starts[first] != starts[last]) start(Group(concat, first, last, starts[first]), concat);
    }
    publish(concat, time_of(concat.node()));
  }

  void start(Group group, Value root) {
    drafts_.push_back({std::move(group), time_of(root.node()), barriers_[root.node().id]});
    list_new_demands(static_cast<int>(drafts_.size()) - 1);
  }

  /// Tells the kernels that still want a value when they can load it.
  void publish(Value value, Time time) {
    for (const Demand& demand : demands_[value.id()]) {
      drafts_[demand.draft].ready = std::max(drafts_[demand.draft].ready, time);
    }
  }

  const Graph& graph_;
  const Layouts& layouts_;
  std::vector<Cost> costs_;
  std::vector<std::vector<Demand>> demands_;
  std::vector<std::optional<Time>> needed_at_;
  std::vector<Time> barriers_;  ///< By node: when the last size before it is defined.
  std::deque<Draft> drafts_;
};

}  // namespace

std::vector<FusedKernel> fuse(const Graph& graph, const Layouts& layouts, const std::vector<Need>& needs) {
  return Fuser(graph, layouts, needs).run();
}

FusedKernel copy_kernel(Value value, const Layouts& layouts) {
  const Location location = layouts.of(value);
  const Kernel kernel = {
      value.shape(),
      {},
      {{Load{0, location.offset}, value.element()}, {Store{0, dense_offset(value), 0}, value.element()}}};
  return {.kernel = simplify(kernel), .inputs = {location.owner}, .origin = value.node().origin};
}

}  // namespace ingot::kernel
