// MatMul and Conv of 8-bit integers or of bf16. As in fp32, a task takes one block of rows through one panel.

#include <array>

#include "backends/cpu/routines/dot_panels.h"
#include "backends/cpu/routines/gemm_tasks.h"
#include "backends/cpu/routines/lookahead.h"
#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/windows.h"
#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_dot_rows = 48 * tile_rows;

/// Flipping each element's top bit gives A the sign that the instructions need. It adds this offset, which the panels
/// cancel.
int offset_of_elements(const Step& step, Multiplier multiplier) {
  if (multiplier == Multiplier::sdot) return step.inputs[0].element == DataType::uint8 ? -0x80 : 0;
  return step.inputs[0].element == DataType::int8 ? 0x80 : 0;
}

/// How far apart the rows of a packed copy of A lie, or 0 if A is read in place. AMX needs evenly spaced rows, and
/// the others whole quads of their own type.
int64_t stride_of_copy(const Step& step, const Sizes& sizes, const DotPanels& panels, Multiplier multiplier) {
  const Expr& tap_length = step.inputs[std::holds_alternative<op::Conv>(step.work) ? 1 : 0].shape.back();
  const bool has_whole_quads = evaluate(tap_length, sizes) * size_of(step.inputs[0].element) % quad_bytes == 0;
  const bool has_type = multiplier != Multiplier::int16_pairs && offset_of_elements(step, multiplier) == 0;
  if (!is_amx(multiplier) && has_type && has_whole_quads) return 0;
  return packed_row_stride(panels.k_bytes());
}

RowBlocks::Tiling tiling_for(Multiplier multiplier, int64_t packed_stride) {
  constexpr int64_t packed_bytes_in_l2 = 384 << 10;
  const int64_t fitting = packed_stride == 0 ? most_dot_rows : packed_bytes_in_l2 / packed_stride;
  const int64_t most_rows = std::clamp<int64_t>(fitting, 4 * amx_rows, most_dot_rows);
  if (!is_amx(multiplier)) return {most_rows};
  return {.most_rows = most_rows, .rows_per_tile = amx_rows, .tiles_per_fetch = 4, .has_whole_tiles = true};
}

double cycles_for(const ResultMatrices& result, const DotPanels& panels, Multiplier multiplier) {
  // The extra rows count the time to load the panels, which dominates if there are few.
  const auto sums = static_cast<double>(result.batches() * (result.rows() + 4 * tile_rows) * result.columns());
  return sums * (0.25 + static_cast<double>(panels.k_bytes()) / (is_amx(multiplier) ? 512 : 128));
}

class DotGemmLaunch final : public Launch {
 public:
  DotGemmLaunch(const Step& step, const DotPanels& panels, Multiplier multiplier, CpuQueue& queue, const Sizes& sizes)
      : panels_(panels),
        multiplier_(multiplier),
        flip_(static_cast<uint8_t>(offset_of_elements(step, multiplier))),
        packed_stride_(stride_of_copy(step, sizes, panels, multiplier)),
        result_(step, sizes),
        team_(queue.team_for(cycles_for(result_, panels, multiplier))),
        // Packing a row costs about a third of what fetching it would.
        tasks_({result_.batches(), result_.rows(), panels.count(),
                dot_loops().panel_width / (1 / overlap_of_windows(step) + (packed_stride_ != 0 ? 0.3 : 0))},
               tiling_for(multiplier, packed_stride_), team_.size()),
        left_(step, sizes, tasks_.blocks()),
        segments_(left_.segments()) {
    const auto element_bytes = static_cast<int64_t>(size_of(step.inputs[0].element));
    for (RowSegment& segment : segments_) segment = {segment.offset * element_bytes, segment.length * element_bytes};
    per_thread_.add(left_.band_elements() * element_bytes);
    packed_offset_ = per_thread_.add(tasks_.blocks().most_rows() * packed_stride_);
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    team_.share_out(tasks_.count(), [&](Share share) {
      takes_bf16(multiplier_) ? run_share<uint16_t>(operands, share) : run_share<uint8_t>(operands, share);
    });
  }

 private:
  template <typename Element>
  void run_share(const Operands& operands, Share share) const {
    auto* band = part_at<Element>(operands.workspace, share.thread * per_thread_.bytes());
    const Rows<uint8_t> packed = {part_at<uint8_t>(band, packed_offset_), packed_stride_};
    Windows::Reader<Element> left(left_, operands.inputs[0], band, tasks_.end_row(share));
    const bool packs = packed_stride_ != 0;
    const auto pack_rows = multiplier_ == Multiplier::int16_pairs ? dot_loops().widen_rows : dot_loops().pack_rows;
    const RowSegment packed_row = {0, panels_.k_bytes()};
    const std::span segments = packs ? std::span(&packed_row, 1) : std::span(segments_);
    std::array<const Element*, most_dot_rows> elements;
    std::array<const uint8_t*, most_dot_rows> addresses;
    bool is_first = true;
    tasks_.for_each_run(share, [&](const GemmTasks::Run& run) {
      const int64_t first_row = tasks_.blocks().first_row(run.block);
      const std::span rows(addresses.data(), tasks_.blocks().rows_in(run.block));
      if (!packs || !run.continues) {
        left.locate(run.batch, first_row, {elements.data(), rows.size()});
        for (size_t row = 0; row < rows.size(); ++row) rows[row] = reinterpret_cast<const uint8_t*>(elements[row]);
        if (packs) pack_rows(rows, segments_, flip_, panels_.k_bytes(), packed);
      }
      for (int64_t row = 0; packs && row < std::ssize(rows); ++row) rows[row] = packed[row];
      const QuantizedDestination to = result_.quantized_destination(operands, run.batch).from(first_row, 0);
      // After its first rows, a thread finds a small group's panels in its cache.
      const bool fetches = std::exchange(is_first, false) || result_.batches() > 1 ||
                           !Lookahead::keeps(run.group_panels * dot_loops().panel_width * panels_.k_bytes());
      for (int64_t panel = run.first_panel; panel < run.end_panel; ++panel) {
        DotGemm gemm = {rows,
                        segments,
                        panels_.panel(run.batch, panel),
                        panels_.columns_in(panel),
                        to.from(0, panels_.first_column(panel)),
                        {},
                        packed_stride_,
                        panels_.lines()};
        if (fetches && (panel + 1 < run.group_end || result_.batches() > 1))
          gemm.upcoming = panels_.after(run.batch, panel);
        dot_loops().multiply(gemm, multiplier_);
      }
    });
  }

  const DotPanels& panels_;
  Multiplier multiplier_;
  uint8_t flip_;
  int64_t packed_stride_;
  ResultMatrices result_;
  Team team_;
  GemmTasks tasks_;
  Windows left_;
  std::vector<RowSegment> segments_;
  WorkspaceLayout per_thread_;
  size_t packed_offset_ = 0;
};

class DotGemmRoutine final : public Routine {
 public:
  DotGemmRoutine(const LoadRequest& request, Multiplier multiplier)
      : step_(with_shared_matrix(request.step)),
        multiplier_(multiplier),
        panels_(right_operand(step_, {}), multiplier, request.constants[1], offset_of_elements(step_, multiplier)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<DotGemmLaunch>(step_, panels_, multiplier_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  Multiplier multiplier_;
  DotPanels panels_;
};

}  // namespace

std::unique_ptr<Routine> load_dot_gemm(const LoadRequest& request, Multiplier multiplier) {
  // The system may refuse AMX to this process. Every processor that has it has the vector instructions too.
  if (is_amx(multiplier) && !may_use_amx())
    multiplier = takes_bf16(multiplier) ? Multiplier::bf16_pairs : Multiplier::vnni;
  return std::make_unique<DotGemmRoutine>(request, multiplier);
}

}  // namespace ingot::cpu
