#include "backends/cuda/generate/schedule.h"

#include <numeric>

namespace ingot::cuda {
namespace {

constexpr int64_t grid_width = int64_t{1} << 30;

}  // namespace

std::vector<Schedule> single_kernel_schedules(const Problem& problem) {
  const bool folds = !of_kind<kernel::Fold>(problem, all_registers(problem)).empty();
  if (folds || !problem.column_axes().empty()) return reduction_schedules(problem);
  std::vector<Schedule> schedules = transpose_schedules(problem);
  std::vector<Schedule> pointwise = pointwise_schedules(problem);
  schedules.insert(schedules.end(), pointwise.begin(), schedules.empty() ? pointwise.end() : pointwise.begin() + 1);
  return schedules;
}

void begin_kernel(KernelWriter& writer, const Expr& blocks) {
  writer.name_index(block_counter, "block");
  writer.line("release_next_kernel();");
  writer.parameter("int backwards", Backwards{});
  writer.line("const Index block = block_number<Index>(backwards);");
  if (blocks.range().max > grid_width)
    writer.line("if (sizeof(Index) == 8 && block >= {}) return;", writer.print(blocks));
}

std::array<Expr, 3> wrapped_grid(const Expr& blocks) {
  if (blocks.range().max <= grid_width) return {blocks, 1, 1};
  return {min(blocks, grid_width), ceil_div(blocks, grid_width), 1};
}

std::string declare_clamped(KernelWriter& writer, const std::string& name, const std::string& value, const Expr& count,
                            int64_t step) {
  writer.reserve(count);
  if (step > 0 && known_divisor(count) % step == 0) {
    writer.line("const Index {} = {};", name, value);
    return "";
  }
  writer.line("const Index {} = least({}, {});", name, value, writer.print(count - 1));
  return fmt::format("{} < {}", value, writer.print(count));
}

std::string both(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + " && " + second;
}

Registers all_registers(const Problem& problem) {
  Registers registers(problem.kernel().body.size());
  std::iota(registers.begin(), registers.end(), 0);
  return registers;
}

Registers constant_loads(const Problem& problem) {
  Registers loads;
  for (const Access& access : problem.accesses()) {
    const bool needs_data = !kernel::operands_of(problem.kernel().body[access.instruction]).empty();
    if (access.is_constant && !needs_data) loads.push_back(access.instruction);
  }
  return loads;
}

}  // namespace ingot::cuda
