#include "backends/cpu/routines/gemm_tasks.h"

namespace ingot::cpu {
namespace {

int64_t count_groups(const GemmTasks::Problem& problem, int threads) {
  // What each thread fetches, in panels.
  const auto fetched_with = [&](int64_t groups) {
    return static_cast<double>(problem.rows * groups) / threads / problem.rows_per_panel +
           static_cast<double>(problem.panels) / static_cast<double>(groups);
  };
  int64_t best = 1;
  for (int64_t groups = 2; problem.batches == 1 && groups <= std::min<int64_t>(threads, problem.panels); ++groups) {
    if (threads % groups == 0 && fetched_with(groups) < fetched_with(best)) best = groups;
  }
  // In one group, a thread often finds its rows in its own cache, where the layer before left them.
  constexpr double clear_gain = 0.7;
  return fetched_with(best) < clear_gain * fetched_with(1) ? best : 1;
}

/// A thread fetches each of its panels once, however many blocks there are, if they stay in its cache.
RowBlocks::Tiling with_cached_panels(RowBlocks::Tiling tiling, int threads) {
  if (threads > 1) tiling.tiles_per_fetch /= 2;
  return tiling;
}

}  // namespace

GemmTasks::GemmTasks(const Problem& problem, RowBlocks::Tiling tiling, int threads)
    : problem_(problem),
      groups_(count_groups(problem, threads)),
      blocks_(problem.rows, with_cached_panels(tiling, threads), problem.batches * problem.panels, threads) {}

int64_t GemmTasks::group_of(int64_t task) const {
  return groups_ == 1 ? 0 : ((task / blocks_.count() + 1) * groups_ - 1) / problem_.panels;
}

GemmTasks::Run GemmTasks::run_from(int64_t task) const {
  const int64_t group = group_of(task), first = first_panel_of(group), end = first_panel_of(group + 1);
  const int64_t within = task - first * blocks_.count();
  const int64_t rows = within / (end - first), skipped = within % (end - first);
  return {rows % problem_.batches, rows / problem_.batches, first + skipped, end, end - first, end, skipped > 0};
}

int64_t GemmTasks::end_row(Share share) const {
  const bool has_one_group = group_of(share.begin) == group_of(share.end - 1);
  return has_one_group ? blocks_.first_row(run_from(share.end - 1).block + 1) : problem_.rows;
}

}  // namespace ingot::cpu
