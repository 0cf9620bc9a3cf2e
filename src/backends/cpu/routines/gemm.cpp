// MatMul and Conv as a GEMM of rows and packed panels. A task takes one block of rows through one panel.

#include <array>

#include "backends/cpu/routines/panels.h"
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
        row_blocks_(result_.rows(), {most_block_rows}, result_.batches() * right_.panel_count(), team_.size()),
        left_(step, sizes, row_blocks_),
        k_blocks_(make_k_blocks(left_.segments(), right_.k_size, k_block)) {
    per_thread_.add_floats(packed != nullptr ? 0 : k_blocks_[0].k_size * tile_loops().panel_width);
    band_offset_ = per_thread_.add_floats(left_.band_elements());
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    const int64_t tasks = result_.batches() * row_blocks_.count() * right_.panel_count();
    team_.share_out(tasks, [&](Share share) { run_share(operands, share); });
  }

 private:
  /// A panel that only one tile reads is not worth packing.
  bool reads_in_place(int64_t panel) const {
    return result_.rows() <= tile_rows && right_.column_stride == 1 && right_.k_stride != 0 &&
           right_.columns_in(panel) == right_.width_of(panel);
  }

  void run_share(const Operands& operands, Share share) const {
    auto* scratch = part_at<float>(operands.workspace, share.thread * per_thread_.bytes());
    const int64_t panels = right_.panel_count();
    const auto block_of = [&](int64_t task) { return task / panels / result_.batches(); };
    Windows::Reader<float> left(left_, operands.inputs[0], part_at<float>(scratch, band_offset_),
                                row_blocks_.first_row(block_of(share.end - 1) + 1));
    const auto* right = static_cast<const float*>(operands.inputs[1]);
    std::array<const float*, most_block_rows> addresses;
    for (int64_t task = share.begin; task < share.end; ++task) {
      const int64_t panel = task % panels;
      const int64_t batch = task / panels % result_.batches();
      const int64_t block = block_of(task);
      const int64_t first_row = row_blocks_.first_row(block);
      const std::span rows(addresses.data(), row_blocks_.rows_in(block));
      if (panel == 0 || task == share.begin) left.locate(batch, first_row, rows);

      const Destination to = result_.destination(operands, batch).from(first_row, right_.first_column(panel));
      const int64_t matrix = right_.batches == 1 ? 0 : batch;
      for (const KBlock& part : k_blocks_) {
        PanelGemm gemm = {rows, part.segments, scratch, right_.columns_in(panel), {to.result}, part.first > 0};
        if (&part == &k_blocks_.back() && result_.epilogue() != Epilogue()) gemm.to = to;
        if (packed_ != nullptr) {
          const int64_t width = right_.width_of(panel);
          gemm.panel = packed_->panel(matrix, panel) + part.first * width;
          gemm.upcoming = packed_->from(gemm.panel + part.k_size * width, part.k_size * width);
        } else if (reads_in_place(panel)) {
          gemm.panel = right + matrix * right_.batch_stride + part.first * right_.k_stride + right_.first_column(panel);
          gemm.panel_stride = right_.k_stride;
        } else {
          right_.pack(right, matrix, panel, part.first, part.k_size, scratch);
        }
        tile_loops().multiply(gemm);
      }
    }
  }

  const PackedPanels* packed_;
  MatrixLayout right_;
  ResultMatrices result_;
  Team team_;
  RowBlocks row_blocks_;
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
