#include "backends/cpu/interpreter/blocking.h"

#include "base/data_type.h"
#include "base/shape.h"
#include "kernel/walk.h"

namespace ingot::cpu {
namespace {

using kernel::Kernel;

constexpr int64_t block_elements = 1024;
/// A row that fits one block is read once, however many folds it has.
constexpr int64_t widest_whole_row = 4096;
/// The elements in a cache line, and so the lines that a transposition should take at once.
constexpr int64_t transposed_lines = 16;

const Expr* accessed_offset(const kernel::Instruction& instruction) {
  if (const auto* load = std::get_if<kernel::Load>(&instruction.what)) return &load->offset;
  const auto* store = std::get_if<kernel::Store>(&instruction.what);
  return store != nullptr ? &store->offset : nullptr;
}

/// Rough cycles for each position, with lanes along `axis`.
double lane_cost(const Kernel& kernel, const Blocking& blocking, int axis) {
  const AxisDependence along(kernel, axis);
  const std::vector<bool> by_column = kernel::varies_by_column(kernel);
  double columns = 1;
  double lines = 1;
  for (int other = 0; other < blocking.axes.size(); ++other) {
    const Blocking::Axis& shape = blocking.axes[other];
    if (shape.is_column) columns *= static_cast<double>(shape.extent);
    if (!shape.is_column && other != axis) lines *= static_cast<double>(shape.extent);
  }
  const auto width = static_cast<double>(std::min(blocking.axes[axis].extent, block_elements));
  const double per_line = 12 / width;
  const double per_block = 30 / std::min<double>(lines * width, block_elements);

  double cost = 0;
  for (size_t r = 0; r < kernel.body.size(); ++r) {
    const kernel::Instruction& instruction = kernel.body[r];
    const bool is_fold = std::holds_alternative<kernel::Fold>(instruction.what);
    double own = per_block + (is_fold && blocking.axes[axis].is_column ? 2 * per_line : 0);
    kernel::for_each_expression(instruction, [&](const Expr& e) {
      const std::optional<int64_t> stride = along.stride(e);
      const bool is_scattered = &e == accessed_offset(instruction) && std::abs(stride.value_or(0)) > 1;
      // Scattered stores cost a little more than scattered loads.
      const double scattered = std::holds_alternative<kernel::Store>(instruction.what) ? 1.5 : 1;
      own += per_line + (!stride ? 8 : is_scattered ? scattered : 0);
    });
    cost += by_column[r] || is_fold ? own : own / columns;
  }
  return cost;
}

/// Where an access strides along the lanes, the row axis along which it is contiguous.
std::optional<int> transposed_axis(const Kernel& kernel, int lane_axis) {
  for (const kernel::Instruction& instruction : kernel.body) {
    const Expr* offset = accessed_offset(instruction);
    if (offset == nullptr || lane_axis < 0) continue;
    const Expr stride = stride_along(*offset, lane_axis).value_or(0);
    if (std::abs(stride.constant().value_or(0)) <= 1) continue;
    for (int axis = 0; axis < kernel.rows.size(); ++axis) {
      if (stride_along(*offset, axis) == Expr(1)) return axis;
    }
  }
  return std::nullopt;
}

void number_axes(Blocking& blocking, std::optional<int> fastest) {
  const auto number = [&](Blocking::Axis& axis) {
    int64_t& count = axis.is_column ? blocking.column_positions : blocking.line_count;
    axis.divisor = count;
    count *= axis.extent;
  };
  if (fastest) number(blocking.axes[*fastest]);
  for (int axis = static_cast<int>(blocking.axes.size()) - 1; axis >= 0; --axis) {
    if (axis != blocking.lane_axis && axis != fastest) number(blocking.axes[axis]);
  }
}

/// 8-bit elements are so cheap that a block needs more lines to amortise its overhead.
bool has_only_8bit_types(const Kernel& kernel) {
  return std::ranges::all_of(kernel.body,
                             [](const kernel::Instruction& instruction) { return size_of(instruction.type) == 1; });
}

void size_blocks(Blocking& blocking, bool transposes, int64_t elements, int threads) {
  int64_t widest = transposes ? block_elements / std::min(transposed_lines, blocking.line_count) : block_elements;
  if (blocking.lanes_are_columns()) {
    if (blocking.lane_count <= widest_whole_row) widest = widest_whole_row;
  } else {
    widest = std::min(widest, ceil_div(blocking.lane_count, ceil_div(threads, blocking.line_count)));
  }
  const int64_t even_lanes = ceil_div(blocking.lane_count, ceil_div(blocking.lane_count, widest));
  blocking.block_lanes = std::min(blocking.lane_count, round_up(even_lanes, 16));

  const int64_t lane_tasks = blocking.lanes_are_columns() ? 1 : blocking.lane_blocks();
  const int64_t lines_per_thread = ceil_div(blocking.line_count, ceil_div(threads, lane_tasks));
  blocking.block_lines = std::clamp<int64_t>(elements / blocking.block_lanes, 1, lines_per_thread);
}

}  // namespace

int64_t Blocking::lane_blocks() const {
  return ceil_div(lane_count, block_lanes);
}

Blocking choose_blocking(const Kernel& kernel, int threads) {
  Blocking blocking;
  for (const Expr& extent : kernel.rows) blocking.axes.push_back({.extent = *extent.constant()});
  for (const Expr& extent : kernel.columns) blocking.axes.push_back({.extent = *extent.constant(), .is_column = true});

  double least = std::numeric_limits<double>::infinity();
  for (int axis = static_cast<int>(blocking.axes.size()) - 1; axis >= 0; --axis) {
    const double cost = lane_cost(kernel, blocking, axis);
    if (cost >= least) continue;
    least = cost;
    blocking.lane_axis = axis;
    blocking.lane_count = blocking.axes[axis].extent;
  }
  const std::optional<int> transposed = transposed_axis(kernel, blocking.lane_axis);
  number_axes(blocking, transposed);
  size_blocks(blocking, transposed.has_value(), block_elements * (has_only_8bit_types(kernel) ? 4 : 1), threads);
  return blocking;
}

AxisDependence::AxisDependence(const Kernel& kernel, int axis) : axis_(axis) {
  for (const kernel::Instruction& instruction : kernel.body) {
    bool varies = std::ranges::any_of(kernel::operands_of(instruction), [&](int operand) { return varies_[operand]; });
    kernel::for_each_expression(instruction, [&](const Expr& e) { varies = varies || uses_index(e, axis); });
    const bool folds_axis = axis >= kernel.rows.size() && std::holds_alternative<kernel::Fold>(instruction.what);
    varies_.push_back(varies && !folds_axis);
  }
}

std::optional<int64_t> AxisDependence::stride(const Expr& e) const {
  if (axis_ < 0) return 0;
  bool data_vary = false;
  for_each_variable(
      e, [&](const Atom& atom) { data_vary = data_vary || (atom.kind == Atom::Kind::datum && varies_[atom.id]); });
  const std::optional<Expr> stride = data_vary ? std::nullopt : stride_along(e, axis_);
  return stride ? stride->constant() : std::nullopt;
}

}  // namespace ingot::cpu
