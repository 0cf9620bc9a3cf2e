#include "backends/cpu/routines/panels.h"

#include <algorithm>

#include "backends/cpu/threads/thread_pool.h"
#include "base/io/bytes.h"
#include "base/parallel.h"
#include "base/shape.h"

namespace ingot::cpu {

int64_t MatrixLayout::panel_count() const {
  return ceil_div(columns, tile_loops().panel_width);
}

int64_t MatrixLayout::first_column(int64_t panel) const {
  const int64_t lanes = tile_loops().lanes, width = tile_loops().panel_width, start = panel * width;
  // A panel of one vector cannot keep the multipliers busy, so the last takes another from the one before it.
  const bool is_thin = panel > 0 && start < columns && columns - start <= lanes && width > 2 * lanes;
  return std::min(columns, is_thin ? start - lanes : start);
}

int64_t MatrixLayout::columns_in(int64_t panel) const {
  return first_column(panel + 1) - first_column(panel);
}

int64_t MatrixLayout::width_of(int64_t panel) const {
  return round_up(columns_in(panel), tile_loops().lanes);
}

int64_t MatrixLayout::padded_columns() const {
  return round_up(columns, tile_loops().lanes);
}

void MatrixLayout::pack(const float* matrices, int64_t batch, int64_t panel, int64_t first, int64_t count,
                        float* to) const {
  const float* corner = matrices + batch * batch_stride + first * k_stride + first_column(panel) * column_stride;
  tile_loops().pack(to, corner, k_stride, column_stride, count, columns_in(panel));
}

MatrixLayout right_operand(const Step& step, const Sizes& sizes) {
  const Shape shape = evaluate(step.inputs[1].shape, sizes);
  if (const auto* conv = std::get_if<op::Conv>(&step.work)) {
    const int64_t k_size = element_count(shape) / shape[0];
    const int64_t columns = shape[0] / conv->groups;
    return {conv->groups, k_size, columns, columns * k_size, 1, k_size};
  }
  const Shape strides = evaluate(step.inputs[1].strides, sizes);
  return {strides[0] == 0 ? 1 : shape[0], shape[1], shape[2], strides[0], strides[1], strides[2]};
}

Step with_shared_matrix(Step step) {
  View& b = step.inputs[1];
  if (std::holds_alternative<op::MatMul>(step.work) && b.strides[0] == Expr(0)) b.shape[0] = 1;
  return step;
}

PackedPanels::PackedPanels(const MatrixLayout& layout, const float* matrices)
    : PackedPanels(layout, [&](int64_t batch, int64_t panel, float* to) {
        layout.pack(matrices, batch, panel, 0, layout.k_size, to);
      }) {}

PackedPanels::PackedPanels(const MatrixLayout& layout, const Filler& fill)
    : layout_(layout),
      storage_(allocate_host(byte_count(DataType::float32, {layout.batches, layout.k_size, layout.padded_columns()}))) {
  const int64_t panels = layout.panel_count();
  const auto fill_panel = [&](int64_t i) { fill(i / panels, i % panels, data() + offset_of(i / panels, i % panels)); };
  constexpr int64_t worth_threads = 1 << 18;
  if (offset_of(layout.batches, 0) >= worth_threads) {
    run_in_parallel(layout.batches * panels, fill_panel);
  } else {
    for (int64_t i = 0; i < layout.batches * panels; ++i) fill_panel(i);
  }
}

int64_t PackedPanels::offset_of(int64_t batch, int64_t panel) const {
  return (batch * layout_.padded_columns() + layout_.first_column(panel)) * layout_.k_size;
}

std::span<const float> PackedPanels::from(const float* place, int64_t count) const {
  return {place, static_cast<size_t>(std::min(count, panel(layout_.batches, 0) - place))};
}

RowBlocks::RowBlocks(int64_t rows, const Tiling& tiling, int64_t tasks_per_block, int threads)
    : tiling_(tiling),
      rows_(rows),
      tiles_(ceil_div(rows, tiling.rows_per_tile)),
      count_(ceil_div(tiles_, tiling.most_rows / tiling.rows_per_tile)) {
  // The time in tiles. Each task also waits for its panel, though mostly while it works. Threads differ in speed, so
  // the last task ends well after the average thread's would.
  const double tail = threads > 1 ? 1 : 0;
  const auto time_with = [&](int64_t blocks) {
    const double tiles_per_block = static_cast<double>(tiles_) / static_cast<double>(blocks);
    return (static_cast<double>(ceil_div(blocks * tasks_per_block, threads)) + tail) *
           std::max(tiles_per_block + tiling.tiles_per_fetch / 4, tiling.tiles_per_fetch + tiles_per_block / 4);
  };
  const int64_t most_blocks = std::min(tiles_, count_ + int64_t{threads} * most_pieces_per_thread);
  for (int64_t blocks = count_ + 1; blocks <= most_blocks; ++blocks) {
    if (time_with(blocks) < time_with(count_)) count_ = blocks;
  }
}

int64_t RowBlocks::first_row(int64_t block) const {
  const int64_t tile = tiles_ * block / count_;
  return tiling_.has_whole_tiles ? std::min(rows_, tile * tiling_.rows_per_tile) : tile * rows_ / tiles_;
}

int64_t RowBlocks::most_rows() const {
  return ceil_div(tiles_, count_) * tiling_.rows_per_tile;
}

}  // namespace ingot::cpu
