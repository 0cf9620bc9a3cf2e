#include <algorithm>
#include <bit>

#include "backends/cuda/generate/reduction.h"
#include "base/shape.h"

namespace ingot::cuda {
namespace {

class TeamChooser {
 public:
  TeamChooser(const Problem& problem, VectorLanes lanes)
      : problem_(problem),
        lanes_(lanes),
        column_count_(count_vectors(problem, problem.column_axes(), lanes)),
        rows_(std::max<int64_t>(problem.typical(count_vectors(problem, problem.row_axes(), lanes)), 1)),
        columns_(std::max<int64_t>(problem.typical(column_count_), 1)) {}

  /// Neighbouring threads read neighbouring columns.
  std::vector<Teams> along_rows() const {
    std::vector<Teams> choices;
    for (const int items : preferred_items()) {
      Teams teams = {.lanes = lanes_, .size = row_team_size(std::min(items, max_items()))};
      const bool blocks_are_few = rows_ * teams.size < 128 * problem_.multiprocessors();
      teams.per_block = teams.size > 32 ? 1 : (blocks_are_few ? 64 : 128) / teams.size;
      choices.push_back(with_items(teams));
    }
    return choices;
  }

  /// Neighbouring threads read neighbouring rows, and share a row's columns only where rows are few.
  std::vector<Teams> across_rows() const {
    const int64_t enough_threads = 512 * problem_.multiprocessors();
    const int width =
        rows_ >= 32 * problem_.multiprocessors() ? 32 : std::bit_ceil<uint32_t>(std::min<int64_t>(rows_, 8));
    int size = 1;
    while (columns_ > 12 * size && rows_ * size < enough_threads && 2 * size * width <= 512) size *= 2;

    std::vector<Teams> choices;
    for (const int team_size : {size, 4 * size}) {
      if (team_size > size && (2 * team_size > columns_ || team_size * width > 512)) continue;
      const int threads = rows_ * team_size < 128 * problem_.multiprocessors() ? 64 : 128;
      choices.push_back(with_items({lanes_, team_size, std::max(width, threads / team_size), true}));
    }
    return choices;
  }

 private:
  // While the GPU has threads to spare, fewer vectors per thread give lower latency.
  std::array<int, 3> preferred_items() const {
    const int64_t rows_per_sm = ceil_div(rows_, problem_.multiprocessors());
    if (rows_per_sm <= 1024 / columns_) return {1, 2, 4};
    const bool pairs_fit = 2 * row_team_size(2) <= columns_ + columns_ / 8;
    if (pairs_fit && rows_per_sm <= 3072 / columns_) return {2, 4, 1};
    return {4, 2, 1};
  }

  // What fits in about 64 registers, both as loaded and as floats.
  int max_items() const {
    const std::vector<bool> varies = kernel::varies_by_column(problem_.kernel());
    const Registers weights = row_weights(problem_);
    int bytes = 4;
    for (const Access& access : problem_.accesses()) {
      if (access.is_store || !varies[access.instruction] || std::ranges::count(weights, access.instruction) > 0)
        continue;
      bytes += std::max(access.element_bytes * lanes_.width, 4);
    }
    return std::clamp(320 / bytes, 1, 16);
  }

  int row_team_size(int items) const {
    for (const int size : {1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384}) {
      const bool fills_lines = size >= std::min<int64_t>(columns_, 8);
      if (fills_lines && size * items >= columns_) return size;
    }
    return 512;
  }

  Teams with_items(Teams teams) const {
    const int64_t typical_items = ceil_div(columns_, teams.size);
    const int64_t longest = std::max<int64_t>(column_count_.range().max, 1);
    teams.holds_row = longest <= teams.size * std::min<int64_t>(max_items(), 4 * typical_items);
    const int64_t chunk = std::min<int64_t>({typical_items, max_items(), 8});
    teams.items =
        teams.holds_row ? ceil_div(longest, teams.size) : ceil_div(typical_items, ceil_div(typical_items, chunk));
    teams.holds_weights =
        teams.holds_row && teams.items <= 2 && rows_ <= 1024 * problem_.multiprocessors() / teams.size;
    return teams;
  }

  const Problem& problem_;
  VectorLanes lanes_;
  Expr column_count_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace

std::vector<Schedule> reduction_schedules(const Problem& problem) {
  Axes axes = problem.row_axes();
  axes.insert(axes.end(), problem.column_axes().begin(), problem.column_axes().end());
  const std::optional<int> axis = problem.contiguous_axis(problem.accesses(), axes);
  const bool is_column = axis >= static_cast<int>(problem.row_axes().size());
  const TeamChooser chooser(problem, choose_lanes(problem, axis, problem.accesses(), 8));
  // A short run of columns, as in a pooling window, is no more than one thread's share.
  const bool is_long = is_column && problem.typical(problem.extents()[*axis]) >= 8;

  std::vector<Schedule> schedules;
  for (const Teams& teams : is_long || problem.row_axes().empty() ? chooser.along_rows() : chooser.across_rows()) {
    std::string name = fmt::format("{}_{}x{}", teams.is_interleaved ? "columns" : "rows", teams.size, teams.items);
    if (std::ranges::count(schedules, name, &Schedule::name) > 0) continue;
    schedules.push_back(
        {std::move(name), [teams, &problem](Recipe& recipe) { write_reduction(problem, teams, recipe); }});
  }
  return schedules;
}

}  // namespace ingot::cuda
