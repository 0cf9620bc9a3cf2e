#include "base/data_type.h"
#include "base/shape.h"
#include "passes/edit.h"
#include "passes/passes.h"

// A CPU's vectors run along the elements that a Reduce keeps, as the channels of a global pool. If those are few, it
// takes many short steps on one thread. Reducing the outermost axis first keeps the others too.

namespace ingot::passes {

Graph reduce_by_stages(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    constexpr int64_t most_kept = 1024, fewest_reduced = 100;
    const auto* reduce = old.as<op::Reduce>();
    if (reduce == nullptr || reduce->axes.size() < 2 || reduce->axes.back() == old.rank() - 1) return {};
    const Value x = old.input(0);
    const auto shape = static_shape(x.shape());
    // The partial results would be rounded to 16 bits, and a pool's windows are better left where they fuse.
    if (!shape || is_short_float(x.element()) || x.as<op::Reindex>()) return {};
    const int64_t kept = product(old.shape()).offset();
    if (kept > most_kept || element_count(*shape) < kept * fewest_reduced) return {};
    Builder& builder = rewriter.builder();
    const Value partial = builder.reduce(rewriter[x], reduce->reduction, {reduce->axes.front()});
    return builder.reduce(partial, reduce->reduction, {reduce->axes.begin() + 1, reduce->axes.end()});
  });
}

}  // namespace ingot::passes
