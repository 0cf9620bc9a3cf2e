#include "backends/cpu/interpreter/blocking.h"

#include "base/data_type.h"
#include "base/shape.h"
#include "kernel/walk.h"

namespace ingot::cpu {
namespace {

using kernel::Kernel;

/// A few slots of this size fit the L1 cache together.
constexpr int64_t slot_bytes = 8192;
constexpr int64_t block_elements = slot_bytes / sizeof(float);
/// A row that fits one block is read once, however many folds it has.
constexpr int64_t widest_whole_row = 4096;
/// The elements in a cache line, and so the lines that a transposition should take at once. They also spread the cost
/// of what lines can share.
constexpr int64_t tall_lines = 16;

const Expr* accessed_offset(const kernel::Instruction& instruction) {
  if (const auto* load = std::get_if<kernel::Load>(&instruction.what)) return &load->offset;
  const auto* store = std::get_if<kernel::Store>(&instruction.what);
  return store != nullptr ? &store->offset : nullptr;
}

/// The dependence on the row axes other than the lanes.
AxisDependence across_lines(const Kernel& kernel, int lane_axis) {
  std::vector<int> axes;
  for (int axis = 0; axis < kernel.rows.size(); ++axis) {
    if (axis != lane_axis) axes.push_back(axis);
  }
  return {kernel, axes};
}

/// Rough cycles for each element of an access whose lanes lie that far apart.
double strided_cost(const Kernel& kernel, const Expr& offset, int64_t stride, bool is_store) {
  if (std::abs(stride) <= 1) return 0;
  if (stride == 2 && !is_store) return 0.5;
  for (int axis = 0; axis < kernel.rows.size(); ++axis) {
    if (stride_along(offset, axis) == Expr(1) && *kernel.rows[axis].constant() >= 4) return 0.5;
  }
  return std::abs(stride) < tall_lines ? 1 : 2;
}

/// Rough cycles for each position, with lanes along `axis`.
double lane_cost(const Kernel& kernel, const Blocking& blocking, int axis) {
  const AxisDependence along(kernel, {axis}), across = across_lines(kernel, axis);
  const std::vector<bool> by_column = kernel::varies_by_column(kernel);
  double columns = 1;
  double lines = 1;
  for (int other = 0; other < blocking.axes.size(); ++other) {
    const Blocking::Axis& shape = blocking.axes[other];
    if (shape.is_column) columns *= static_cast<double>(shape.extent);
    if (!shape.is_column && other != axis) lines *= static_cast<double>(shape.extent);
  }
  const auto width = static_cast<double>(std::min(blocking.axes[axis].extent, block_elements));
  const double per_line = 8 / width;
  const double per_block = 30 / std::min<double>(lines * width, block_elements);
  const double shared = 1 / std::min<double>(lines, tall_lines);

  double cost = 0;
  for (kernel::Register r = 0; r < kernel.body.size(); ++r) {
    const kernel::Instruction& instruction = kernel.body[r];
    const bool is_fold = std::holds_alternative<kernel::Fold>(instruction.what);
    const double elements = (along.varies(r) || is_fold ? 1 : 1 / width) * (across.varies(r) ? 1 : shared);
    double own = per_block + 0.1 * elements + (is_fold && blocking.axes[axis].is_column ? 3 * per_line : 0);
    kernel::for_each_expression(instruction, [&](const Expr& e) {
      const std::optional<int64_t> stride = along.stride(e);
      if (across.varies(e)) own += &e == accessed_offset(instruction) ? per_line : per_line / 4;
      if (!stride) own += 3 * (across.varies(e - along.fixed_part(e)) ? 1 : shared);
      if (&e != accessed_offset(instruction)) return;
      // Scattered stores cost a little more than scattered loads.
      const bool is_store = std::holds_alternative<kernel::Store>(instruction.what);
      own += (is_store ? 1.3 : 1) * elements * (stride ? strided_cost(kernel, e, *stride, is_store) : 1.2);
    });
    cost += by_column[r] || is_fold ? own : own / columns;
  }
  return cost;
}

/// Whether lines can share the offsets of a gather, or the like.
bool shares_indices(const Kernel& kernel, int lane_axis) {
  const AxisDependence along(kernel, {lane_axis}), across = across_lines(kernel, lane_axis);
  bool found = false;
  for (const kernel::Instruction& instruction : kernel.body) {
    kernel::for_each_expression(instruction, [&](const Expr& e) {
      found = found || (!along.stride(e) && !across.varies(e - along.fixed_part(e)));
    });
  }
  return found;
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

int64_t elements_per_block(const Kernel& kernel) {
  // Each step through a window computes indices anew, which larger blocks spread.
  if (kernel.columns.size() > 1) return 2 * block_elements;
  size_t widest = 1;
  for (const kernel::Instruction& instruction : kernel.body) widest = std::max(widest, size_of(instruction.type));
  return std::min<int64_t>(slot_bytes / widest, 2 * block_elements);
}

void size_blocks(Blocking& blocking, bool is_tall, int64_t elements, int threads) {
  int64_t widest = is_tall ? block_elements / std::min(tall_lines, blocking.line_count) : elements;
  if (is_tall) elements = std::max(elements, block_elements);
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

/// The axes, with the lanes along the cheapest, and that cost.
std::pair<Blocking, double> choose_lanes(const Kernel& kernel) {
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
  return {blocking, least};
}

}  // namespace

int64_t Blocking::lane_blocks() const {
  return ceil_div(lane_count, block_lanes);
}

double cycles_per_position(const Kernel& kernel) {
  return choose_lanes(kernel).second;
}

Blocking choose_blocking(const Kernel& kernel, int threads) {
  Blocking blocking = choose_lanes(kernel).first;
  const std::optional<int> transposed = transposed_axis(kernel, blocking.lane_axis);
  number_axes(blocking, transposed);
  // What is shared by all blocks needs no tall ones.
  const int64_t elements = elements_per_block(kernel);
  const bool is_tall = transposed || (blocking.lane_count > elements && shares_indices(kernel, blocking.lane_axis));
  size_blocks(blocking, is_tall, elements, threads);
  return blocking;
}

AxisDependence::AxisDependence(const Kernel& kernel, std::vector<int> axes) : axes_(std::move(axes)) {
  std::erase(axes_, -1);
  const bool are_columns = !axes_.empty() && axes_[0] >= kernel.rows.size();
  for (const kernel::Instruction& instruction : kernel.body) {
    bool found = std::ranges::any_of(kernel::operands_of(instruction), [&](int operand) { return varies_[operand]; });
    kernel::for_each_expression(instruction, [&](const Expr& e) { found = found || varies(e); });
    varies_.push_back(found && !(are_columns && std::holds_alternative<kernel::Fold>(instruction.what)));
  }
}

bool AxisDependence::reads_varying_data(const Expr& e) const {
  bool found = false;
  for_each_variable(e,
                    [&](const Atom& atom) { found = found || (atom.kind == Atom::Kind::datum && varies_[atom.id]); });
  return found;
}

bool AxisDependence::varies(const Expr& e) const {
  return std::ranges::any_of(axes_, [&](int axis) { return uses_index(e, axis); }) || reads_varying_data(e);
}

Expr AxisDependence::fixed_part(const Expr& e) const {
  if (!varies(e)) return e;
  std::vector<Term> fixed;
  for (const Term& term : e.terms()) {
    if (!varies(Expr::sum(0, {term}))) fixed.push_back(term);
  }
  return Expr::sum(e.offset(), std::move(fixed));
}

std::optional<int64_t> AxisDependence::stride(const Expr& e) const {
  if (axes_.empty()) return 0;
  const std::optional<Expr> stride = reads_varying_data(e) ? std::nullopt : stride_along(e, axes_[0]);
  return stride ? stride->constant() : std::nullopt;
}

}  // namespace ingot::cpu
