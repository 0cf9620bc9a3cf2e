#pragma once

#include "backends/cuda/generate/body_printer.h"

namespace ingot::cuda {

/// One way to spread a kernel over threads. It refers to its problem.
struct Schedule {
  std::string name;
  std::function<void(Recipe&)> write;
};

// Each gives its best guess first.

/// For any kernel without columns: each thread takes a few vectors.
std::vector<Schedule> pointwise_schedules(const Problem& problem);
/// For one of those that loads along one axis and stores along another: tiles pass through shared memory.
std::vector<Schedule> transpose_schedules(const Problem& problem);
/// For any kernel with columns: a team of threads takes a row, or a vector of rows.
std::vector<Schedule> reduction_schedules(const Problem& problem);
/// Whichever of those suit.
std::vector<Schedule> single_kernel_schedules(const Problem& problem);
/// For a few very long rows: several kernels, which spread each row over blocks.
std::vector<Schedule> split_reduction_schedules(const Problem& problem);
/// As those, where the rows are normalised by their mean and variance.
std::vector<Schedule> moments_schedules(const Problem& problem);

/// Declares `Index block`, the value of `block_counter`, and releases the next kernel.
void begin_kernel(KernelWriter& writer, const Expr& blocks);
/// The grid that `block_number` reads: it goes on along y where x would be too long.
std::array<Expr, 3> wrapped_grid(const Expr& blocks);

/// Declares `name` as `value`, but at most `count - 1`: threads past the end repeat the last position, which spares
/// their loads a branch. Returns the condition that a thread is not one of those; it is empty if `step`, the
/// positions that are taken at a time, divides the count.
std::string declare_clamped(KernelWriter& writer, const std::string& name, const std::string& value, const Expr& count,
                            int64_t step);
/// Joins two conditions, of which either may be empty.
std::string both(const std::string& first, const std::string& second);

/// The instructions of one kind, among `registers`.
template <typename Kind>
Registers of_kind(const Problem& problem, Registers registers) {
  std::erase_if(registers, [&](Register r) { return !std::holds_alternative<Kind>(problem.kernel().body[r].what); });
  return registers;
}
Registers all_registers(const Problem& problem);
/// The Loads that can be made before the previous kernel ends.
Registers constant_loads(const Problem& problem);

}  // namespace ingot::cuda
