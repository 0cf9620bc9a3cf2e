#pragma once

#include "backends/cpu/queue.h"
#include "backends/cpu/routines/panels.h"

namespace ingot::cpu {

/// The tasks of a batch of GEMMs, each of which takes one block of rows through one panel.
///
/// Threads get runs of tasks. Where there are many rows, each takes some rows through all panels. Where there are few,
/// each would then read all the weights, so the panels are first cut into groups, and a thread keeps to one.
class GemmTasks {
 public:
  struct Problem {
    int64_t batches = 1;
    int64_t rows = 0;
    int64_t panels = 0;
    double rows_per_panel = 0;  ///< How many rows of A cost as much to fetch as one panel does.
  };

  /// Tasks that differ only in their panels.
  struct Run {
    int64_t batch = 0;
    int64_t block = 0;
    int64_t first_panel = 0;
    int64_t end_panel = 0;
    int64_t group_panels = 0;
    int64_t group_end = 0;
    bool continues = false;  ///< Whether the thread's last task had the same rows.
  };

  GemmTasks(const Problem& problem, RowBlocks::Tiling tiling, int threads);

  int64_t count() const { return problem_.batches * blocks_.count() * problem_.panels; }
  const RowBlocks& blocks() const { return blocks_; }
  /// No task of the share reads rows from here on.
  int64_t end_row(Share share) const;

  template <typename Visitor>
  void for_each_run(Share share, const Visitor& visit) const {
    for (int64_t task = share.begin; task < share.end;) {
      Run run = run_from(task);
      run.end_panel = std::min(run.end_panel, run.first_panel + share.end - task);
      run.continues = run.continues && share.continues;
      visit(run);
      task += run.end_panel - run.first_panel;
    }
  }

 private:
  int64_t first_panel_of(int64_t group) const { return problem_.panels * group / groups_; }
  int64_t group_of(int64_t task) const;
  Run run_from(int64_t task) const;

  Problem problem_;
  int64_t groups_;
  RowBlocks blocks_;
};

}  // namespace ingot::cpu
