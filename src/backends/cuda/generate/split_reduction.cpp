// A few very long rows would leave most of the GPU idle, so they are cut into parts. Each pass becomes two kernels:
// one folds every part, and one folds the parts. Last come the stores, with the totals read from the workspace.

#include <algorithm>

#include "backends/cuda/generate/pieces.h"
#include "backends/cuda/generate/reduction.h"
#include "base/data_type.h"
#include "kernel/body.h"
#include "kernel/walk.h"

namespace ingot::cuda {
namespace {

using kernel::Instruction;
using kernel::Kernel;

class RowSplitter {
 public:
  RowSplitter(const Problem& problem, int parts)
      : problem_(problem),
        whole_(problem.kernel()),
        parts_(parts),
        rows_(product(whole_.rows)),
        row_(flatten(identity_position(whole_.rows), whole_.rows)),
        folds_(of_kind<kernel::Fold>(problem, all_registers(problem))),
        by_column_(kernel::varies_by_column(whole_)),
        passes_(number_passes(whole_)),
        pieces_(problem) {
    for (const Register r : folds_) {
      for (const int count : {parts, 1}) scratch_.push_back(pieces_.add_scratch(whole_.body[r].type, rows_ * count));
    }
  }

  void write(Recipe& recipe) const {
    const int last_pass = std::ranges::max(passes_);
    for (int pass = 0; pass < last_pass; ++pass) {
      pieces_.add(fold_parts(pass), fmt::format("parts{}_", pass), recipe);
      pieces_.add(fold_totals(pass), fmt::format("totals{}_", pass), recipe);
    }
    pieces_.add(stores(false), "row_stores_", recipe);
    pieces_.add(stores(true), "column_stores_", recipe);
  }

 private:
  const Scratch& scratch_of(Register fold, bool is_total) const {
    return scratch_[2 * (std::ranges::find(folds_, fold) - folds_.begin()) + (is_total ? 1 : 0)];
  }
  const kernel::Fold& fold_at(Register r) const { return std::get<kernel::Fold>(whole_.body[r].what); }

  // The kernel with each Fold replaced by a load of its total. A dropped instruction becomes an unused literal, so that
  // register numbers stay.
  Kernel keeping(const std::function<bool(Register, bool is_store)>& keeps) const {
    Kernel result = whole_;
    for (Register r = 0; r < result.body.size(); ++r) {
      auto& what = result.body[r].what;
      if (!keeps(r, std::holds_alternative<kernel::Store>(what))) {
        what = kernel::Literal{};
      } else if (std::holds_alternative<kernel::Fold>(what)) {
        what = scratch_of(r, true).load(row_);
      }
    }
    return result;
  }

  Kernel fold_parts(int pass) const {
    const auto typical_extent = [&](int axis) { return problem_.typical(problem_.extents()[axis]); };
    const int axis = std::ranges::max(problem_.column_axes(), {}, typical_extent);
    const Expr& extent = problem_.extents()[axis];
    const Expr part_length = ceil_div(extent, 8 * parts_) * 8;  // Whole vectors.

    Dims extents = problem_.extents();
    extents[axis] = part_length;
    const Expr part = Expr::index(0, parts_);
    Position position = identity_position(extents, 1);
    position[axis] = part * part_length + position[axis];
    const Expr is_inside = extent - 1 - position[axis];

    const auto keeps = [&](Register r, bool is_store) { return !is_store && passes_[r] <= pass; };
    Kernel result = kernel::map_expressions(keeping(keeps), [&](const Expr& e) { return at_position(e, position); });
    result.rows.insert(result.rows.begin(), parts_);
    result.columns[axis - whole_.rows.size()] = part_length;
    for (Register r = 0; r < result.body.size(); ++r) {
      if (!by_column_[r]) continue;
      if (auto* load = std::get_if<kernel::Load>(&result.body[r].what)) load->guards.push_back(is_inside);
      if (auto* subscript = std::get_if<kernel::Subscript>(&result.body[r].what))
        subscript->guards.push_back(is_inside);
    }

    const auto append = [&](Instruction instruction) {
      result.body.push_back(std::move(instruction));
      return static_cast<Register>(result.body.size() - 1);
    };
    const Register counts = append({kernel::Test{{is_inside}}, DataType::boolean});
    for (const Register r : folds_) {
      if (passes_[r] != pass) continue;
      const DataType type = whole_.body[r].type;
      const Register identity = append({kernel::Literal{identity_of(fold_at(r).reduction, type)}, type});
      const Register value = append({kernel::Apply{Function::select, {counts, fold_at(r).value, identity}}, type});
      const Register total = append({kernel::Fold{fold_at(r).reduction, value}, type});
      append({scratch_of(r, false).store(part * rows_ + at_position(row_, position), total), type});
    }
    return result;
  }

  Kernel fold_totals(int pass) const {
    const Expr row = Expr::index(0, rows_);
    kernel::Body body;
    for (const Register r : folds_) {
      if (passes_[r] != pass) continue;
      const DataType type = whole_.body[r].type;
      const Register part = body.add({scratch_of(r, false).load(Expr::index(1, parts_) * rows_ + row), type});
      body.add({scratch_of(r, true).store(row, body.add({kernel::Fold{fold_at(r).reduction, part}, type})), type});
    }
    return {{rows_}, {parts_}, body.finish()};
  }

  Kernel stores(bool by_column) const {
    Kernel result = keeping(
        [&](Register r, bool is_store) { return is_store ? by_column_[r] == by_column : by_column || !by_column_[r]; });
    if (by_column) result.rows = problem_.extents();
    result.columns.clear();
    return result;
  }

  const Problem& problem_;
  const Kernel& whole_;
  int parts_;
  Expr rows_;
  Expr row_;
  Registers folds_;
  std::vector<bool> by_column_;
  std::vector<int> passes_;
  Pieces pieces_;
  std::vector<Scratch> scratch_;  ///< The parts' results and then the totals, for each Fold.
};

// A 16-bit Fold holds a float32, which the workspace would round.
bool folds_can_be_stored(const Problem& problem) {
  const Registers folds = of_kind<kernel::Fold>(problem, all_registers(problem));
  return !folds.empty() &&
         std::ranges::none_of(folds, [&](Register r) { return is_short_float(problem.kernel().body[r].type); });
}

}  // namespace

std::vector<Schedule> split_reduction_schedules(const Problem& problem) {
  constexpr double slow_block_bytes = 512 << 10;  // Above this, one block is slower than the extra launches.
  if (problem.column_axes().empty() || !folds_can_be_stored(problem)) return {};
  const bool rows_share_blocks = problem.contiguous_axis(problem.accesses(), problem.row_axes()) &&
                                 !problem.contiguous_axis(problem.accesses(), problem.column_axes());
  const int64_t blocks =
      std::max<int64_t>(problem.typical(product(problem.kernel().rows)) / (rows_share_blocks ? 64 : 1), 1);
  double traffic = 0;
  for (const Access& access : problem.accesses()) traffic += access.traffic;
  if (2 * blocks > problem.multiprocessors() || traffic < slow_block_bytes * static_cast<double>(blocks)) return {};

  int64_t longest = 0;
  for (const int axis : problem.column_axes()) longest = std::max(longest, problem.typical(problem.extents()[axis]));
  const auto parts = static_cast<int>(std::min(2 * problem.multiprocessors() / blocks, longest / 8));
  if (parts < 2) return {};
  return {{fmt::format("split_{}", parts),
           [parts, &problem](Recipe& recipe) { RowSplitter(problem, parts).write(recipe); }}};
}

}  // namespace ingot::cuda
