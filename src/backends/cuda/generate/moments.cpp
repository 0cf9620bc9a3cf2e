// A normalisation of a few long rows, as in group and instance norms, in two passes over memory. The rows are cut into
// parts. One kernel sums each part, a second combines those sums into each row's mean and variance, and a third makes
// the stores. Where rows are interleaved in memory, as with channels last, the first and the last run along the memory.

#include "backends/cuda/generate/moments.h"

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

RowAxes choose_axes(const Problem& problem) {
  RowAxes axes = {
      std::ranges::max(problem.column_axes(), {}, [&](int axis) { return problem.typical(problem.extents()[axis]); })};
  const std::optional<int> contiguous = problem.contiguous_axis(problem.accesses(), problem.column_axes());
  if (contiguous == axes.cut) {
    axes.granule = 8;
  } else {
    axes.channels = contiguous;
  }
  return axes;
}

/// Whether row r is the r-th run of channels of the image, with all their pixels.
bool takes_whole_channels(const Problem& problem, Register x, const RowAxes& axes, const View& image) {
  const Kernel& kernel = problem.kernel();
  const auto* widening = kernel::as_apply(kernel.body, x, Function::cast);
  const auto* load = std::get_if<kernel::Load>(&kernel.body[widening != nullptr ? widening->arguments[0] : x].what);
  if (load == nullptr || !load->guards.empty() || problem.step().inputs[load->input].buffer != image.buffer)
    return false;
  const Dims& extents = problem.extents();
  const Expr& all_channels = image.shape.back();
  const Expr per_image = product(std::span(image.shape).subspan(1));
  const auto strided = as_strided(load->offset, static_cast<int>(extents.size()));
  if (!strided || strided->offset != 0 || image.strides != dense_strides(image.shape)) return false;

  // From the innermost outwards, each axis must start where the one before ends: a row's channels, then the rows of
  // an image, its pixels, and the images.
  Expr reach = 1;
  const auto follow = [&](int axis) {
    if (strided->strides[axis] == reach) reach = reach * extents[axis];
  };
  if (axes.channels) follow(*axes.channels);
  auto row_axis = problem.row_axes().rbegin();
  const auto follow_rows_to = [&](const Expr& end) {
    for (; row_axis != problem.row_axes().rend() && reach != end; ++row_axis) follow(*row_axis);
    return reach == end;
  };
  if (!follow_rows_to(all_channels)) return false;
  for (auto axis = problem.column_axes().rbegin(); axis != problem.column_axes().rend(); ++axis) {
    if (*axis != axes.channels) follow(*axis);
  }
  return reach == per_image && follow_rows_to(product(image.shape)) && reach == product(extents);
}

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
    for (Scratch& sums : sums_) sums = pieces_.add_scratch(DataType::float32, entries());
    add_statistics();
    pieces_.add(sum_parts(), "sums_", recipe);
    pieces_.add(combine_parts(false), "moments_", recipe);
    pieces_.add(stores(), "stores_", recipe);
  }

  /// The workspace holds `ChannelSums` already.
  void write_from_channel_sums(Recipe& recipe) {
    sums_[0] = pieces_.add_scratch(DataType::float32, 2 * entries());
    add_statistics();
    pieces_.add(combine_parts(true), "moments_", recipe);
    pieces_.add(stores(), "stores_", recipe);
  }

 private:
  using Known = std::map<Register, Register>;

  Expr entries() const { return parts_ * product(whole_.rows) * channels_; }

  void add_statistics() {
    const std::vector<int> passes = number_passes(whole_);
    for (Register r = 0; r < whole_.body.size(); ++r) {
      for (const Register operand : by_column_[r] ? kernel::operands_of(whole_.body[r]) : Registers()) {
        const bool is_statistic = !by_column_[operand] && (passes[operand] > 0 || operand == moments_.sum);
        if (!is_statistic || statistics_.contains(operand)) continue;
        statistics_[operand] = pieces_.add_scratch(whole_.body[operand].type, entries());
      }
    }
  }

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

  /// Adds the two Folds of the whole kernel to `known`, from what `sum_parts` stored.
  void combine_deviations(Body& body, const Expr& part, const Expr& offset, const Position& position,
                          Known& known) const {
    Expr elements = max(min(extents_[axes_.cut] - part * part_length_, part_length_), 0);
    for (int axis = static_cast<int>(whole_.rows.size()); axis < extents_.size(); ++axis) {
      if (axis != axes_.cut && axis != axes_.channels) elements = elements * extents_[axis];
    }
    const auto load = [&](int i) { return body.add({sums_[i].load(offset)}); };
    const auto add = [&](Register a, Register b) { return body.apply(Function::add, {a, b}); };
    const auto times = [&](Register a, Register b) { return body.apply(Function::mul, {a, b}); };
    const Register pivot = load(0), sum = load(1), squares = load(2), count = body.add({kernel::Compute{elements}});
    known[moments_.sum] = sum_of(body, add(times(count, pivot), sum));
    const Register shift = body.apply(Function::sub, {pivot, compute(body, moments_.center, position, known)});
    known[moments_.squares] = sum_of(body, add(squares, times(shift, add(add(sum, sum), times(count, shift)))));
  }

  // Raw squares cancel only where the deviations are about as small as the rounding of the 16-bit elements.
  void combine_raw_sums(Body& body, const Expr& offset, const Position& position, Known& known) const {
    const auto minus = [&](Register a, Register b) { return body.apply(Function::sub, {a, b}); };
    const auto times = [&](Register a, Register b) { return body.apply(Function::mul, {a, b}); };
    const Register sum = known[moments_.sum] = sum_of(body, body.add({sums_[0].load(offset)}));
    const Register squares = sum_of(body, body.add({sums_[0].load(entries() + offset)}));
    const Register center = compute(body, moments_.center, position, known);
    const Register excess = minus(times(body.add({kernel::Compute{product(whole_.columns)}}), center), sum);
    const Register deviations = minus(squares, times(center, minus(sum, excess)));
    known[moments_.squares] = body.apply(Function::max, {deviations, body.literal(0, DataType::float32)});
  }

  Kernel combine_parts(bool are_raw) const {
    const int rank = static_cast<int>(whole_.rows.size());
    const Expr channel = Expr::index(rank, channels_), part = Expr::index(rank + 1, parts_);
    Position position = identity_position(whole_.rows);
    const Expr row = flatten(position, whole_.rows), offset = sum_offset(part, row, channel);
    position.resize(extents_.size());
    Body body;
    Known known;
    are_raw ? combine_raw_sums(body, offset, position, known) : combine_deviations(body, part, offset, position, known);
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
  const RowAxes axes = choose_axes(problem);
  const bool runs_along_memory = axes.granule > 1;

  const int64_t rows = std::max<int64_t>(problem.typical(product(problem.kernel().rows)), 1);
  const int64_t block_rows = runs_along_memory || axes.channels ? 1 : std::min<int64_t>(rows, 64);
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

bool can_normalize_with(const ChannelSums& sums, const Step& step, const StepOptions& options, const Target& target) {
  const auto* kernel = std::get_if<Kernel>(&step.work);
  if (kernel == nullptr || kernel->columns.empty()) return false;
  const Problem problem(*kernel, step, options, target);
  const std::optional<Moments> moments = find_moments(problem.kernel());
  if (!moments || problem.column_axes().empty()) return false;
  // The sums and the statistics, in four bytes each, must be far less than the image.
  const Dims& shape = sums.image.shape;
  const int64_t pixels = problem.typical(product(std::span(shape).subspan(1, shape.size() - 2)));
  const double most_bytes = 16.0 * static_cast<double>(shape[0].range().max) * shape.back().range().max * sums.parts;
  return pixels >= 24 * sums.parts && most_bytes <= options.workspace_limit &&
         takes_whole_channels(problem, moments->x, choose_axes(problem), sums.image);
}

Recipe normalize_with(const ChannelSums& sums, const Step& step, const StepOptions& options, const Target& target) {
  const Problem problem(std::get<Kernel>(step.work), step, options, target);
  Recipe recipe = {.source = "#include \"generated.cuh\"\n"};
  MomentsWriter(problem, *find_moments(problem.kernel()), choose_axes(problem), sums.parts)
      .write_from_channel_sums(recipe);
  return recipe;
}

}  // namespace ingot::cuda
