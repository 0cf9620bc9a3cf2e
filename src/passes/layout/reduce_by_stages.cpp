#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"
#include "passes/edit.h"
#include "passes/passes.h"

// Two cases in which a CPU is faster if it reduces the outermost axis first, and the others afterwards.

namespace ingot::passes {
namespace {

/// A CPU's vectors run along the elements that a Reduce keeps, as the channels of a global pool. If those are few, it
/// takes many short steps on one thread. The first stage keeps the other axes too.
Value reduce_globally(Rewriter& rewriter, Value old, const op::Reduce& reduce) {
  constexpr int64_t most_kept = 1024, fewest_reduced = 100;
  const Value x = old.input(0);
  const auto shape = static_shape(x.shape());
  // The partial results would be rounded to 16 bits.
  if (reduce.axes.back() == old.rank() - 1 || !shape || is_short_float(x.element())) return {};
  const int64_t kept = product(old.shape()).offset();
  if (kept > most_kept || element_count(*shape) < kept * fewest_reduced) return {};
  Builder& builder = rewriter.builder();
  const Value partial = builder.reduce(rewriter[x], reduce.reduction, {reduce.axes.front()});
  return builder.reduce(partial, reduce.reduction, {reduce.axes.begin() + 1, reduce.axes.end()});
}

/// How a pool's windows move along one axis of its input.
struct WindowAxis {
  int input = 0;
  int output = 0;  ///< This and `tap` are axes of the windows.
  int tap = 0;
  int64_t stride = 0;
  int64_t taps = 0;
};

Axes indices_in(const Expr& e, int rank) {
  Axes used;
  for (int axis = 0; axis < rank; ++axis) {
    if (uses_index(e, axis)) used.push_back(axis);
  }
  return used;
}

/// None unless each of the input's axes has windows of its own, or is read whole.
std::vector<WindowAxis> window_axes(Value windows, const Axes& reduced) {
  const Position& source = windows.as<op::Reindex>()->source;
  const auto is_reduced = [&](int axis) { return std::ranges::count(reduced, axis) > 0; };
  std::vector<WindowAxis> found;
  std::vector<int> readers(windows.rank());
  for (int axis = 0; axis < source.size(); ++axis) {
    const Expr& extent = windows.input(0).shape()[axis];
    Axes used = indices_in(source[axis], windows.rank());
    if (std::ranges::any_of(used, [&](int index) { return ++readers[index] > 1; })) return {};
    if (extent == 1 || (used.size() == 1 && !is_reduced(used[0]) && windows.shape()[used[0]] == extent)) continue;
    if (used.size() != 2 || is_reduced(used[0]) == is_reduced(used[1])) return {};
    if (is_reduced(used[0])) std::swap(used[0], used[1]);
    const auto stride = stride_along(source[axis], used[0]).value_or(0).constant();
    const auto taps = windows.shape()[used[1]].constant();
    if (stride.value_or(0) <= 0 || !taps) return {};
    found.push_back({axis, used[0], used[1], *stride, *taps});
  }
  return found;
}

bool pays_to_separate(const std::vector<WindowAxis>& axes, int rank) {
  // In reads for each output. Those that stride along the innermost axis count twice.
  constexpr double partial_result = 3;
  double later_taps = axes.back().input == rank - 1 && axes.back().stride > 1 ? 2 : 1, partials = 1;
  for (const WindowAxis& axis : std::span(axes).subspan(1)) {
    later_taps *= static_cast<double>(axis.taps);
    partials *= static_cast<double>(axis.stride);
  }
  const auto first_taps = static_cast<double>(axes[0].taps);
  return partials * (first_taps + partial_result / 2) + later_taps + partial_result / 2 < first_taps * later_taps;
}

/// The extreme of a window is that of its columns' extremes, which neighbouring windows share.
Value separate_windows(Rewriter& rewriter, Value old, const op::Reduce& reduce) {
  if (reduce.reduction != Reduction::max && reduce.reduction != Reduction::min) return {};
  const Value windows = old.input(0), x = windows.input(0);
  const op::Reindex& how = *windows.as<op::Reindex>();
  const std::vector<WindowAxis> axes = window_axes(windows, reduce.axes);
  if (axes.size() < 2 || !pays_to_separate(axes, x.rank())) return {};
  const WindowAxis& first = axes[0];

  // [x's axes, with the first windowed one as its outputs and then its taps].
  Dims column_shape = x.shape(), row_shape = windows.shape();
  column_shape[first.input] = windows.shape()[first.output];
  column_shape.insert(column_shape.begin() + first.input + 1, first.taps);
  row_shape[first.tap] = 1;
  const Position in_rows = identity_position(row_shape);
  op::Reindex columns = {identity_position(column_shape), {}, how.fill};
  op::Reindex rows = {at_position(how.source, in_rows), {}, how.fill};

  Position in_columns(windows.rank());
  in_columns[first.output] = columns.source[first.input];
  in_columns[first.tap] = columns.source[first.input + 1];
  columns.source.erase(columns.source.begin() + first.input + 1);
  columns.source[first.input] = at_position(how.source[first.input], in_columns);
  rows.source[first.input] = in_rows[first.output];
  rows.source.insert(rows.source.begin() + first.input + 1, 0);
  for (const Expr& guard : how.guards) {
    const Axes used = indices_in(guard, windows.rank());
    const auto own = std::ranges::count_if(used, [&](int axis) { return axis == first.output || axis == first.tap; });
    if (own > 0 && own < used.size()) return {};
    if (own == used.size()) columns.guards.push_back(at_position(guard, in_columns));
    if (own == 0) rows.guards.push_back(at_position(guard, in_rows));
  }
  Builder& builder = rewriter.builder();
  const Value partial =
      builder.reduce(builder.reindex(rewriter[x], column_shape, columns), reduce.reduction, {first.input + 1});
  return builder.reduce(builder.reindex(partial, row_shape, rows), reduce.reduction, reduce.axes);
}

}  // namespace

Graph reduce_by_stages(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const auto* reduce = old.as<op::Reduce>();
    if (reduce == nullptr || reduce->axes.size() < 2) return {};
    return (old.input(0).as<op::Reindex>() ? separate_windows : reduce_globally)(rewriter, old, *reduce);
  });
}

}  // namespace ingot::passes
