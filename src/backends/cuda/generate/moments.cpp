// A normalisation of a few long rows, as in group and instance norms, in two passes over memory. The rows are cut into
// parts. One kernel sums each part, a second combines those sums into each row's mean and variance, and a third makes
// the stores. Where rows are interleaved in memory, as with channels last, the first and the last run along the memory.

#include <algorithm>

#include "backends/cuda/generate/pieces.h"
#include "backends/cuda/generate/reduction.h"
#include "kernel/body.h"
#include "kernel/patterns.h"
#include "kernel/walk.h"

namespace ingot::cuda {
namespace {

using kernel::Body;
using kernel::Kernel;

/// The registers of `sum(x)` and `sum((x - center)^2)`, where the center is the same for a whole row.
struct Moments {
  Register x, sum, center, squares;
};

std::optional<Moments> find_moments(const Kernel& kernel) {
  const auto& body = kernel.body;
  const std::vector<bool> by_column = kernel::varies_by_column(kernel);
  Registers sums;
  for (Register r = 0; r < body.size(); ++r) {
    const auto* fold = std::get_if<kernel::Fold>(&body[r].what);
    if (fold != nullptr && (fold->reduction != Reduction::sum || body[r].type != DataType::float32)) return {};
    if (fold != nullptr) sums.push_back(r);
    if (std::holds_alternative<kernel::Subscript>(body[r].what)) return {};
    if (std::holds_alternative<kernel::Store>(body[r].what) && !by_column[r]) return {};
  }
  if (sums.size() != 2) return {};
  const auto summed = [&](Register r) { return std::get<kernel::Fold>(body[r].what).value; };
  const auto* square = kernel::as_apply(body, summed(sums[1]), Function::mul);
  if (square == nullptr || square->arguments[0] != square->arguments[1]) return {};
  const auto* deviation = kernel::as_apply(body, square->arguments[0], Function::sub);
  if (deviation == nullptr || deviation->arguments[0] != summed(sums[0]) || by_column[deviation->arguments[1]])
    return {};
  return Moments{summed(sums[0]), sums[0], deviation->arguments[1], sums[1]};
}

/// Which column axis is cut, and which, if any, is a row's share of a pixel's channels.
struct RowAxes {
  int cut = 0;
  std::optional<int> channels = {};
  int granule = 1;  ///< A part is a multiple of this, so that it holds whole vectors.
};

class MomentsWriter {
 public:
  MomentsWriter(const Problem& problem, const Moments& moments, const RowAxes& axes, int parts)
      : whole_(problem.kernel()),
        extents_(problem.extents()),
        moments_(moments),
        axes_(axes),
        parts_(parts),
        channels_(axes.channels ? extents_[*axes.channels] : 1),
        part_length_(ceil_div(extents_[axes.cut], axes.granule * parts) * axes.granule),
        by_column_(kernel::varies_by_column(whole_)),
        pieces_(problem) {}

  void write(Recipe& recipe) {
    const Expr entries = parts_ * product(whole_.rows) * channels_;
    for (Scratch& sums : sums_) sums = pieces_.add_scratch(DataType::float32, entries);
    const std::vector<int> passes = number_passes(whole_);
    for (Register r = 0; r < whole_.body.size(); ++r) {
      for (const Register operand : by_column_[r] ? kernel::operands_of(whole_.body[r]) : Registers()) {
        const bool is_statistic = !by_column_[operand] && (passes[operand] > 0 || operand == moments_.sum);
        if (!is_statistic || statistics_.contains(operand)) continue;
        statistics_[operand] = pieces_.add_scratch(whole_.body[operand].type, entries);
      }
    }
    pieces_.add(sum_parts(), "sums_", recipe);
    pieces_.add(combine_parts(), "moments_", recipe);
    pieces_.add(stores(), "stores_", recipe);
  }

 private:
  using Known = std::map<Register, Register>;

  /// A kernel whose rows are (part, the whole's rows, channel), and whose columns are the rest of a part.
  struct PartKernel {
    Kernel kernel;
    Position position;  ///< In the whole kernel, not yet clamped to the end of the cut axis.
    Expr part, row, channel;
  };

  PartKernel part_kernel() const {
    const int rank = static_cast<int>(whole_.rows.size());
    PartKernel result = {{{parts_}}, identity_position(whole_.rows, 1), Expr::index(0, parts_)};
    result.row = flatten(result.position, whole_.rows);
    result.channel = Expr::index(rank + 1, channels_);
    std::ranges::copy(whole_.rows, std::back_inserter(result.kernel.rows));
    result.kernel.rows.push_back(channels_);
    for (int axis = rank; axis < extents_.size(); ++axis) {
      const Expr extent = axis == axes_.channels ? 1 : axis == axes_.cut ? part_length_ : extents_[axis];
      const Expr index = Expr::index(axis + 2, extent);
      result.kernel.columns.push_back(extent);
      result.position.push_back(axis == axes_.channels ? result.channel
                                : axis == axes_.cut    ? result.part * part_length_ + index
                                                       : index);
    }
    return result;
  }

  Position clamped(Position position) const {
    position[axes_.cut] = min(position[axes_.cut], extents_[axes_.cut] - 1);
    return position;
  }

  /// Adds what computes register `r` of the whole kernel at `position`, down to the `known` ones.
  Register compute(Body& body, Register r, const Position& position, Known& known) const {
    if (const auto found = known.find(r); found != known.end()) return found->second;
    kernel::Instruction instruction = whole_.body[r];
    kernel::for_each_register(instruction,
                              [&](Register& operand) { operand = compute(body, operand, position, known); });
    kernel::for_each_expression(instruction, [&](Expr& e) { e = at_position(e, position); });
    return known[r] = body.add(std::move(instruction));
  }

  /// Sums are laid out for the kernel that combines them, and statistics for the one that makes the stores.
  Expr sum_offset(const Expr& part, const Expr& row, const Expr& channel) const {
    return (row * channels_ + channel) * parts_ + part;
  }
  Expr statistic_offset(const Expr& part, const Expr& row, const Expr& channel) const {
    return (part * product(whole_.rows) + row) * channels_ + channel;
  }

  static Register sum_of(Body& body, Register value) { return body.add({kernel::Fold{Reduction::sum, value}}); }

  // Deviations from a part's first element, the pivot, do not cancel as raw sums of squares would.
  Kernel sum_parts() const {
    PartKernel part = part_kernel();
    Position first = identity_position(part.kernel.rows);
    first.resize(first.size() + part.kernel.columns.size());
    Body body;
    Known at_first, here;
    const Register pivot = compute(body, moments_.x, clamped(at_position(part.position, first)), at_first);
    const Register x = compute(body, moments_.x, clamped(part.position), here);
    const Register deviation = body.choose({extents_[axes_.cut] - 1 - part.position[axes_.cut]},
                                           body.apply(Function::sub, {x, pivot}), body.literal(0, DataType::float32));
    const Register values[] = {pivot, sum_of(body, deviation),
                               sum_of(body, body.apply(Function::mul, {deviation, deviation}))};
    for (size_t i = 0; i < sums_.size(); ++i) {
      body.add({sums_[i].store(sum_offset(part.part, part.row, part.channel), values[i])});
    }
    part.kernel.body = body.finish();
    return part.kernel;
  }

  Kernel combine_parts() const {
    const int rank = static_cast<int>(whole_.rows.size());
    const Expr channel = Expr::index(rank, channels_), part = Expr::index(rank + 1, parts_);
    Position position = identity_position(whole_.rows);
    const Expr row = flatten(position, whole_.rows);
    position.resize(extents_.size());
    Expr elements = max(min(extents_[axes_.cut] - part * part_length_, part_length_), 0);
    for (int axis = rank; axis < extents_.size(); ++axis) {
      if (axis != axes_.cut && axis != axes_.channels) elements = elements * extents_[axis];
    }

    Body body;
    const auto load = [&](int i) { return body.add({sums_[i].load(sum_offset(part, row, channel))}); };
    const auto add = [&](Register a, Register b) { return body.apply(Function::add, {a, b}); };
    const auto times = [&](Register a, Register b) { return body.apply(Function::mul, {a, b}); };
    const Register pivot = load(0), sum = load(1), squares = load(2), count = body.add({kernel::Compute{elements}});
    Known known = {{moments_.sum, sum_of(body, add(times(count, pivot), sum))}};
    const Register shift = body.apply(Function::sub, {pivot, compute(body, moments_.center, position, known)});
    known[moments_.squares] = sum_of(body, add(squares, times(shift, add(add(sum, sum), times(count, shift)))));
    // A copy for each part and channel lets the last kernel load whole vectors.
    for (const auto& [r, scratch] : statistics_) {
      body.add({scratch.store(statistic_offset(part, row, channel), compute(body, r, position, known)),
                whole_.body[r].type});
    }
    return {whole_.rows, {channels_, parts_}, body.finish()};
  }

  // Past the end of the last part, threads store its last element again.
  Kernel stores() const {
    PartKernel part = part_kernel();
    Body body;
    Known known;
    for (const auto& [r, scratch] : statistics_) {
      known[r] = body.add({scratch.load(statistic_offset(part.part, part.row, part.channel)), whole_.body[r].type});
    }
    for (Register r = 0; r < whole_.body.size(); ++r) {
      if (std::holds_alternative<kernel::Store>(whole_.body[r].what)) compute(body, r, clamped(part.position), known);
    }
    part.kernel.body = body.finish();
    return part.kernel;
  }

  const Kernel& whole_;
  const Dims& extents_;
  Moments moments_;
  RowAxes axes_;
  int parts_;
  Expr channels_;
  Expr part_length_;
  std::vector<bool> by_column_;
  Pieces pieces_;
  std::array<Scratch, 3> sums_ = {};  ///< The pivots, and the sums of the deviations and of their squares.
  std::map<Register, Scratch> statistics_;
};

}  // namespace

std::vector<Schedule> moments_schedules(const Problem& problem) {
  // With less than this in a row, or in a block's rows, one kernel is faster than three.
  constexpr int64_t least_block_elements = 24 << 10;
  const std::optional<Moments> moments = find_moments(problem.kernel());
  if (!moments || problem.column_axes().empty()) return {};
  const auto extent = [&](int axis) { return problem.typical(problem.extents()[axis]); };
  RowAxes axes = {std::ranges::max(problem.column_axes(), {}, extent)};
  const std::optional<int> contiguous = problem.contiguous_axis(problem.accesses(), problem.column_axes());
  const bool runs_along_memory = contiguous == axes.cut;
  if (runs_along_memory)
    axes.granule = 8;
  else
    axes.channels = contiguous;

  const int64_t rows = std::max<int64_t>(problem.typical(product(problem.kernel().rows)), 1);
  const int64_t block_rows = contiguous ? 1 : std::min<int64_t>(rows, 64);
  const int64_t columns = problem.typical(product(problem.kernel().columns));
  if (block_rows * columns < least_block_elements || (runs_along_memory && 2 * rows > problem.multiprocessors())) {
    return {};
  }
  // Two blocks for each multiprocessor. A block takes one row, or else 64 interleaved ones.
  const int64_t channels = axes.channels ? extent(*axes.channels) : 1;
  const int64_t wanted_parts = 2 * problem.multiprocessors() * (runs_along_memory ? 1 : 64) / (rows * channels);
  const auto parts =
      static_cast<int>(std::max<int64_t>(std::min({wanted_parts, extent(axes.cut), columns / channels / 32}), 1));
  return {{fmt::format("moments_{}", parts),
           [=, &problem](Recipe& recipe) { MomentsWriter(problem, *moments, axes, parts).write(recipe); }}};
}

}  // namespace ingot::cuda
