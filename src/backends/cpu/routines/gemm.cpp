// MatMul and Conv as a GEMM of rows and packed panels. A task takes one block of rows through one panel.

#include <array>

#include "backends/cpu/routines/gemm_tasks.h"
#include "backends/cpu/routines/lookahead.h"
#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/windows.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_rows = 44 * tile_rows;

/// A range of K, small enough that its part of a panel stays in the cache across all rows of a block.
struct KBlock {
  int64_t first = 0;
  int64_t k_size = 0;
  std::vector<RowSegment> segments = {};
};

std::vector<KBlock> make_k_blocks(const std::vector<RowSegment>& segments, int64_t k_size, int64_t most) {
  const int64_t even = ceil_div(k_size, ceil_div(k_size, most));
  std::vector<KBlock> blocks(1);
  for (RowSegment rest : segments) {
    while (rest.length > 0) {
      if (blocks.back().k_size == even) blocks.push_back({blocks.back().first + even});
      KBlock& block = blocks.back();
      const int64_t taken = std::min(rest.length, even - block.k_size);
      block.segments.push_back({rest.offset, taken});
      block.k_size += taken;
      rest = {rest.offset + taken, rest.length - taken};
    }
  }
  return blocks;
}

class GemmLaunch final : public Launch {
 public:
  GemmLaunch(const Step& step, const PackedPanels* packed, int64_t k_block, CpuQueue& queue, const Sizes& sizes)
      : packed_(packed),
        right_(right_operand(step, sizes)),
        result_(step, sizes),
        // The extra tile_rows count the time to load the panels, which dominates if there are few rows.
        team_(queue.team_for(static_cast<double>(result_.batches() * (result_.rows() + tile_rows)) *
                             static_cast<double>(right_.k_size * right_.padded_columns()) / 32)),
        tasks_({result_.batches(), result_.rows(), right_.panel_count(),
                tile_loops().panel_width * overlap_of_windows(step)},
               {Lookahead::keeps(weight_bytes()) ? most_block_rows / 2 : most_block_rows}, team_.size()),
        lookahead_(step, sizes, weight_bytes(), tasks_.blocks().most_rows()),
        left_(step, sizes, tasks_.blocks()),
        k_blocks_(make_k_blocks(left_.segments(), right_.k_size, k_block)) {
    per_thread_.add_floats(packed != nullptr ? 0 : k_blocks_[0].k_size * tile_loops().panel_width);
    band_offset_ = per_thread_.add_floats(left_.band_elements());
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    team_.share_out(tasks_.count(), [&](Share share) { run_share(operands, share); });
  }

 private:
  /// Those that each block of rows reads, if they are the same for all.
  int64_t weight_bytes() const {
    if (packed_ == nullptr || result_.batches() > 1) return std::numeric_limits<int64_t>::max();
    return right_.packed_bytes();
  }

  /// A panel that only one tile reads is not worth packing.
  bool reads_in_place(int64_t panel) const {
    return result_.rows() <= tile_rows && right_.column_stride == 1 && right_.k_stride != 0 &&
           right_.columns_in(panel) == right_.width_of(panel);
  }

  /// The rows of A after the first tile's, if they are read in place. Other threads wrote them, or they are in memory.
  /// Each step of a tile fetches a cache line, and the weights need some of those.
  std::span<const std::byte> later_rows(std::span<const float* const> rows, int64_t steps, size_t weight_bytes) const {
    const int64_t count = std::ssize(rows) - tile_rows;
    if (count <= 0 || left_.taps().size() > 1 || left_.band_elements() > 0) return {};
    const int64_t floats = rows.back() + right_.k_size - rows[tile_rows];
    const int64_t room = count / tile_rows * steps * 64 - static_cast<int64_t>(weight_bytes);
    if (floats <= 0 || floats > 2 * count * right_.k_size || room <= 0) return {};
    return std::as_bytes(std::span(rows[tile_rows], floats)).first(std::min<size_t>(floats * sizeof(float), room));
  }

  void run_share(const Operands& operands, Share share) const {
    auto* scratch = part_at<float>(operands.workspace, share.thread * per_thread_.bytes());
    Windows::Reader<float> left(left_, operands.inputs[0], part_at<float>(scratch, band_offset_),
                                tasks_.end_row(share));
    std::array<const float*, most_block_rows> addresses;
    bool is_first = !share.continues;
    tasks_.for_each_run(share, [&](const GemmTasks::Run& run) {
      const int64_t first_row = tasks_.blocks().first_row(run.block);
      const std::span rows(addresses.data(), tasks_.blocks().rows_in(run.block));
      left.locate(run.batch, first_row, rows);
      const Destination to = result_.destination(operands, run.batch).from(first_row, 0);
      const Lookahead::Stretch block = {
          .begin = first_row, .end = first_row + std::ssize(rows), .is_first = std::exchange(is_first, false)};
      const bool is_cold = !run.continues && (block.is_first || !lookahead_.is_active());
      for (int64_t panel = run.first_panel; panel < run.end_panel; ++panel) {
        multiply(operands, rows, right_.batches == 1 ? 0 : run.batch, panel, to.from(0, right_.first_column(panel)),
                 block.part(panel, right_.panel_count()), is_cold && panel == run.first_panel, scratch);
      }
    });
  }

  void multiply(const Operands& operands, std::span<const float* const> rows, int64_t matrix, int64_t panel,
                const Destination& to, Lookahead::Stretch stretch, bool fetches_rows, float* scratch) const {
    const auto* right = static_cast<const float*>(operands.inputs[1]);
    for (const KBlock& part : k_blocks_) {
      PanelGemm gemm = {rows, part.segments, scratch, right_.columns_in(panel), {to.result}, part.first > 0};
      if (&part == &k_blocks_.back() && result_.epilogue() != Epilogue()) gemm.to = to;
      if (packed_ != nullptr) {
        const int64_t width = right_.width_of(panel);
        gemm.panel = packed_->panel(matrix, panel) + part.first * width;
        gemm.upcoming = lookahead_.during(stretch.part(&part - k_blocks_.data(), std::ssize(k_blocks_)), operands,
                                          packed_->from(gemm.panel + part.k_size * width, part.k_size * width));
        if (fetches_rows && part.first == 0) gemm.upcoming[0] = later_rows(rows, part.k_size, gemm.upcoming[1].size());
      } else if (reads_in_place(panel)) {
        gemm.panel = right + matrix * right_.batch_stride + part.first * right_.k_stride + right_.first_column(panel);
        gemm.panel_stride = right_.k_stride;
      } else {
        right_.pack(right, matrix, panel, part.first, part.k_size, scratch);
      }
      tile_loops().multiply(gemm);
    }
  }

  const PackedPanels* packed_;
  MatrixLayout right_;
  ResultMatrices result_;
  Team team_;
  GemmTasks tasks_;
  Lookahead lookahead_;
  Windows left_;
  std::vector<KBlock> k_blocks_;
  WorkspaceLayout per_thread_;
  size_t band_offset_ = 0;
};

class GemmRoutine final : public Routine {
 public:
  GemmRoutine(const LoadRequest& request, int64_t k_block)
      : step_(with_shared_matrix(request.step)), k_block_(k_block) {
    if (is_fixed(step_.inputs[1])) {
      packed_.emplace(right_operand(step_, {}), static_cast<const float*>(request.constants[1]));
    }
  }

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<GemmLaunch>(step_, packed_ ? &*packed_ : nullptr, k_block_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  int64_t k_block_;
  std::optional<PackedPanels> packed_;
};

}  // namespace

std::unique_ptr<Routine> load_gemm(const LoadRequest& request, int64_t k_block) {
  return std::make_unique<GemmRoutine>(request, k_block);
}

}  // namespace ingot::cpu
