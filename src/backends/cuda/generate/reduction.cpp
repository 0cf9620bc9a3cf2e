#include "backends/cuda/generate/reduction.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernel/walk.h"

namespace ingot::cuda {
namespace {

Position team_position(const Problem& problem, VectorLanes lanes) {
  Position position(problem.extents().size());
  assign_counter(problem, problem.row_axes(), lanes, row_counter, position);
  assign_counter(problem, problem.column_axes(), lanes, position_counter, position);
  return position;
}

class ReductionWriter {
 public:
  ReductionWriter(const Problem& problem, const Teams& teams)
      : problem_(problem),
        teams_(teams),
        body_(writer_, problem, team_position(problem, teams.lanes), teams.lanes),
        columns_(count_vectors(problem, problem.column_axes(), teams.lanes)),
        by_column_(kernel::varies_by_column(problem.kernel())),
        passes_(number_passes(problem.kernel())),
        items_{teams.items, [this] { locate_column(); }} {}

  void write(Recipe& recipe) {
    const Expr rows = count_vectors(problem_, problem_.row_axes(), teams_.lanes);
    const Expr blocks = ceil_div(rows, teams_.per_block);
    begin_kernel(writer_, blocks);
    locate_row(rows);
    if (teams_.holds_weights) {
      body_.fetch(select(constant_loads(problem_), true), items_);
    } else if (teams_.holds_row && !teams_.is_interleaved) {
      prefetch_weights();
    }
    body_.compute(select(constant_loads(problem_), false));
    writer_.line("await_previous_kernel();");

    const int last_pass = passes_.empty() ? 0 : std::ranges::max(passes_);
    for (int pass = 0; pass <= last_pass; ++pass) write_pass(pass);
    const Registers row_stores = of_kind<kernel::Store>(problem_, select(all_registers(problem_), false));
    body_.store(row_stores, both(is_row_, teams_.size > 1 ? "member == 0" : ""));
    writer_.finish({.entry = teams_.is_interleaved ? "columns" : "rows",
                    .grid = wrapped_grid(blocks),
                    .threads = teams_.size * teams_.per_block,
                    .shared_bytes = shared_bytes_},
                   recipe);
  }

 private:
  void locate_row(const Expr& rows) {
    writer_.name_index(row_counter, "row");
    writer_.name_index(position_counter, "column");
    const int divisor = teams_.is_interleaved ? teams_.per_block : teams_.size;
    writer_.line("const int team = threadIdx.x {} {};", teams_.is_interleaved ? '%' : '/', divisor);
    writer_.line("const int member = {};",
                 teams_.size == 1 ? "0" : fmt::format("threadIdx.x {} {}", teams_.is_interleaved ? '/' : '%', divisor));
    const std::string row = teams_.per_block == 1 ? "block" : fmt::format("block * {} + team", teams_.per_block);
    is_row_ = declare_clamped(writer_, "row", row, rows, teams_.per_block);
    for (const kernel::Instruction& instruction : body_.kernel().body()) {
      kernel::for_each_expression(instruction, [&](const Expr& e) { writer_.hoist_along(e, row_counter); });
    }
  }

  void locate_column() {
    const int step = teams_.size * teams_.items;
    const std::string column = fmt::format("{}item * {} + member", teams_.holds_row ? "" : "start + ", teams_.size);
    const bool may_be_empty = teams_.holds_row && columns_.range().min <= 0;
    if (may_be_empty) writer_.line("if ({} == 0) break;", writer_.print(columns_));
    is_column_ = declare_clamped(writer_, "column", column, columns_, step);
  }

  // One team of the block prefetches the `row_weights` into L1, and each is loaded only where it is used.
  void prefetch_weights() {
    late_loads_ = row_weights(problem_);
    if (late_loads_.empty()) return;
    body_.open("if (team == 0)");
    body_.for_each_item(items_, [&] { body_.prefetch(late_loads_); });
    body_.close();
  }

  Registers select(Registers registers, bool by_column) const {
    std::erase_if(registers, [&](Register r) { return by_column_[r] != by_column; });
    return registers;
  }

  void write_pass(int pass) {
    Registers due = all_registers(problem_);
    std::erase_if(due, [&](Register r) { return passes_[r] != pass; });
    const Registers folds = of_kind<kernel::Fold>(problem_, due);
    const Registers stores = of_kind<kernel::Store>(problem_, select(due, true));
    Registers wanted = of_kind<kernel::Subscript>(problem_, select(due, true));
    for (const Register r : folds) wanted.push_back(fold_at(r).value);
    wanted.insert(wanted.end(), stores.begin(), stores.end());

    // What is the same for the whole row is computed once, and early, so that its loads overlap the row's.
    Registers for_row = select(due, false);
    std::erase_if(for_row, [&](Register r) { return std::ranges::count(folds, r) > 0; });
    body_.compute(for_row);
    if (wanted.empty()) return;

    for (const Register r : folds) begin_fold(r);
    if (!teams_.holds_row) {
      body_.open(fmt::format("for (Index start = 0; start < {}; start += {})", writer_.print(columns_),
                             teams_.size * teams_.items));
    }
    Registers loads = of_kind<kernel::Load>(problem_, body_.missing(wanted));
    std::erase_if(loads, [&](Register r) { return std::ranges::count(late_loads_, r) > 0; });
    body_.fetch(loads, items_);
    body_.for_each_item(items_, [&] {
      body_.compute(wanted);
      for (const Register r : folds) accumulate(r);
      body_.store(stores, both(is_row_, is_column_));
    });
    if (!teams_.holds_row) body_.close();
    for (const Register r : folds) finish_fold(r);
  }

  const kernel::Fold& fold_at(Register r) const { return std::get<kernel::Fold>(problem_.kernel().body[r].what); }
  DataType type_of(Register r) const { return problem_.kernel().body[r].type; }
  int total_count(Register r) const { return body_.kernel().varies(r) ? teams_.lanes.width : 1; }
  std::string total(Register r) const { return fmt::format("r{}[{}]", r, body_.kernel().varies(r) ? "lane" : "0"); }

  void begin_fold(Register r) {
    writer_.line("{} r{}[{}];", register_type(type_of(r)), r, total_count(r));
    writer_.line("{}{} = {};", body_.each_lane(body_.kernel().varies(r)), total(r),
                 literal_text(identity_of(fold_at(r).reduction, type_of(r)), type_of(r)));
  }

  void accumulate(Register r) {
    const bool lanes_are_columns = teams_.lanes.axis >= static_cast<int>(problem_.row_axes().size());
    if (!is_column_.empty()) writer_.open(fmt::format("if ({})", is_column_));
    writer_.line("{0}{1} = {2}::combine({1}, {3});", body_.each_lane(lanes_are_columns || body_.kernel().varies(r)),
                 total(r), reduction_type(fold_at(r).reduction), body_.value(fold_at(r).value));
    if (!is_column_.empty()) writer_.close();
  }

  void finish_fold(Register r) {
    body_.provide(r, total(r), false);
    if (teams_.size == 1) return;
    const int stride = teams_.is_interleaved ? teams_.per_block : 1;
    writer_.line("fold_team<{}, {}, {}>(r{});", reduction_type(fold_at(r).reduction), teams_.size, stride, r);
    if (teams_.size * stride <= 32) return;
    const int values = teams_.size * stride / 32 * std::min(stride, 32) * total_count(r);
    shared_bytes_ = std::max<int>(shared_bytes_, values * std::max<int>(size_of(type_of(r)), 4));
  }

  const Problem& problem_;
  const Teams& teams_;
  KernelWriter writer_;
  BodyPrinter body_;
  Expr columns_;
  std::vector<bool> by_column_;
  std::vector<int> passes_;
  BodyPrinter::Items items_;
  Registers late_loads_;
  std::string is_row_;
  std::string is_column_;
  int shared_bytes_ = 0;
};

}  // namespace

std::vector<int> number_passes(const kernel::Kernel& kernel) {
  std::vector<int> passes;
  for (const kernel::Instruction& instruction : kernel.body) {
    int pass = 0;
    for (const Register operand : kernel::operands_of(instruction)) {
      pass =
          std::max(pass, passes[operand] + (std::holds_alternative<kernel::Fold>(kernel.body[operand].what) ? 1 : 0));
    }
    passes.push_back(pass);
  }
  return passes;
}

Registers row_weights(const Problem& problem) {
  const std::vector<bool> by_column = kernel::varies_by_column(problem.kernel());
  Registers loads = constant_loads(problem);
  std::erase_if(loads, [&](Register r) {
    const Expr& offset = std::get<kernel::Load>(problem.kernel().body[r].what).offset;
    return !by_column[r] || std::ranges::any_of(problem.row_axes(), [&](int axis) { return uses_index(offset, axis); });
  });
  return loads;
}

void write_reduction(const Problem& problem, const Teams& teams, Recipe& recipe) {
  ReductionWriter(problem, teams).write(recipe);
}

}  // namespace ingot::cuda
