// Quantized MatMul and Conv of 8-bit integers. As for floats, a task takes one block of rows through one panel.

#include <array>

#include "backends/cpu/routines/int8_panels.h"
#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/windows.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_int8_block_rows = 44 * tile_rows;

/// The instructions need an unsigned A. Flipping an int8's top bit adds this offset, which the panels cancel.
uint8_t offset_of_elements(const Step& step) {
  return step.inputs[0].element == DataType::int8 ? 0x80 : 0;
}

/// A is copied if its sign bits must be flipped, or if a run's last quad would read past the run's end.
bool needs_copy(const Step& step, const Int8Runs& runs) {
  return offset_of_elements(step) != 0 || runs.length % quad_bytes != 0;
}

class Int8GemmLaunch final : public Launch {
 public:
  Int8GemmLaunch(const Step& step, const Int8Runs& runs, const Int8Panels& panels, Int8Multiplier multiplier,
                 CpuQueue& queue, const Sizes& sizes)
      : runs_(runs),
        panels_(panels),
        multiplier_(multiplier),
        flip_(offset_of_elements(step)),
        result_(step, sizes),
        // The extra tile_rows count the time to load the panels, which dominates if there are few rows.
        team_(queue.team_for(static_cast<double>(result_.batches() * (result_.rows() + tile_rows)) *
                             static_cast<double>((runs.padded_k_size() + 32) * result_.columns()) / 128)),
        row_blocks_(result_.rows(), most_int8_block_rows, result_.batches() * panels.count(), team_.size()),
        // Each element is copied once: in the band where windows overlap, and otherwise row by row.
        left_(step, sizes, row_blocks_, needs_copy(step, runs) && runs.count * runs.taps_each > 1),
        copies_rows_(needs_copy(step, runs) && left_.band_elements() == 0) {
    for (int64_t run = 0; run < runs.count; ++run) {
      segments_.push_back({left_.taps()[run * runs.taps_each], runs.padded_length()});
    }
    per_thread_.add(left_.band_elements() + quad_bytes);
    copy_offset_ = per_thread_.add(copies_rows_ ? row_blocks_.most_rows() * runs.padded_k_size() : 0);
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    const int64_t tasks = result_.batches() * row_blocks_.count() * panels_.count();
    team_.share_out(tasks, [&](Share share) { run_share(operands, share); });
  }

 private:
  void run_share(const Operands& operands, Share share) const {
    auto* scratch = part_at<uint8_t>(operands.workspace, share.thread * per_thread_.bytes());
    const int64_t panels = panels_.count();
    const auto block_of = [&](int64_t task) { return task / panels / result_.batches(); };
    Windows::Reader<uint8_t> left(left_, operands.inputs[0], scratch,
                                  row_blocks_.first_row(block_of(share.end - 1) + 1));
    std::array<const uint8_t*, most_int8_block_rows> addresses;
    for (int64_t task = share.begin; task < share.end; ++task) {
      const int64_t panel = task % panels;
      const int64_t batch = task / panels % result_.batches();
      const int64_t first_row = row_blocks_.first_row(block_of(task));
      const std::span rows(addresses.data(), row_blocks_.rows_in(block_of(task)));
      if (panel == 0 || task == share.begin) {
        const std::span band = left.locate(batch, first_row, rows);
        if (flip_ != 0) int8_loops().copy_flipped(band.data(), std::ssize(band), flip_, band.data());
        if (copies_rows_) copy_rows(rows, scratch + copy_offset_);
      }
      const QuantizedDestination to = result_.quantized_destination(operands, batch);
      int8_loops().multiply({rows, segments_, panels_.panel(batch, panel), panels_.columns_in(panel),
                             to.from(first_row, panels_.first_column(panel)), panels_.after(batch, panel)},
                            multiplier_);
    }
  }

  /// Points each row, which is one run, at an unsigned copy.
  void copy_rows(std::span<const uint8_t*> rows, uint8_t* copy) const {
    const auto copy_flipped = int8_loops().copy_flipped;
    for (const uint8_t*& row : rows) {
      copy_flipped(std::exchange(row, copy), runs_.length, flip_, copy);
      copy += segments_[0].length;
    }
  }

  Int8Runs runs_;
  const Int8Panels& panels_;
  Int8Multiplier multiplier_;
  uint8_t flip_;
  ResultMatrices result_;
  Team team_;
  RowBlocks row_blocks_;
  Windows left_;
  bool copies_rows_;
  std::vector<RowSegment> segments_;
  WorkspaceLayout per_thread_;
  size_t copy_offset_ = 0;
};

class Int8GemmRoutine final : public Routine {
 public:
  Int8GemmRoutine(const LoadRequest& request, Int8Multiplier multiplier)
      : step_(with_shared_matrix(request.step)),
        multiplier_(multiplier),
        runs_(step_),
        panels_(right_operand(step_, {}), runs_, static_cast<const int8_t*>(request.constants[1]),
                offset_of_elements(step_)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<Int8GemmLaunch>(step_, runs_, panels_, multiplier_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  Int8Multiplier multiplier_;
  Int8Runs runs_;
  Int8Panels panels_;
};

}  // namespace

std::unique_ptr<Routine> load_int8_gemm(const LoadRequest& request, Int8Multiplier multiplier) {
  return std::make_unique<Int8GemmRoutine>(request, multiplier);
}

}  // namespace ingot::cpu
