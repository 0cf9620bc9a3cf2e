#include <algorithm>

#include "backends/cuda/generate/schedule.h"

namespace ingot::cuda {
namespace {

void write_pointwise(const Problem& problem, VectorLanes lanes, int threads, int count, Recipe& recipe) {
  Position position(problem.extents().size());
  assign_counter(problem, problem.row_axes(), lanes, position_counter, position);
  const Expr vectors = count_vectors(problem, problem.row_axes(), lanes);
  const Expr blocks = ceil_div(vectors, threads * count);

  KernelWriter writer;
  BodyPrinter body(writer, problem, position, lanes);
  writer.name_index(position_counter, "position");
  begin_kernel(writer, blocks);
  writer.line("const Index first = block * {} + Index(threadIdx.x);", threads * count);
  std::string is_inside;
  const auto locate = [&] {
    is_inside =
        declare_clamped(writer, "position", fmt::format("first + item * {}", threads), vectors, threads * count);
  };
  const BodyPrinter::Items items = {count, locate};

  const Registers stores = of_kind<kernel::Store>(problem, all_registers(problem));
  body.fetch(constant_loads(problem), items);
  writer.line("await_previous_kernel();");
  body.fetch(of_kind<kernel::Load>(problem, body.missing(all_registers(problem))), items);
  body.for_each_item(items, [&] {
    body.compute(of_kind<kernel::Subscript>(problem, all_registers(problem)));
    body.store(stores, is_inside);
  });
  writer.finish({.entry = "pointwise", .grid = wrapped_grid(blocks), .threads = threads}, recipe);
}

// Enough that each thread has 32 bytes of loads in flight, which is what it takes to keep memory busy.
int items_for_bandwidth(const Problem& problem, VectorLanes lanes) {
  double loaded = 0;
  for (const Access& access : problem.accesses()) loaded += access.is_store ? 0 : access.traffic;
  const auto vectors = static_cast<double>(problem.typical(count_vectors(problem, problem.row_axes(), lanes)));
  int count = 1;
  while (count < 4 && loaded * count < 30 * vectors && problem.accesses().size() * count <= 8) count *= 2;
  return count;
}

}  // namespace

std::vector<Schedule> pointwise_schedules(const Problem& problem) {
  std::vector<Access> stores = problem.accesses();
  std::erase_if(stores, [](const Access& access) { return !access.is_store; });
  std::optional<int> axis = problem.contiguous_axis(stores, problem.row_axes());
  if (!axis) axis = problem.contiguous_axis(problem.accesses(), problem.row_axes());
  const VectorLanes lanes = choose_lanes(problem, axis, problem.accesses(), 16);

  std::vector<Schedule> schedules;
  const auto offer = [&](int threads, int count) {
    schedules.push_back({fmt::format("pointwise_{}x{}", threads, count),
                         [=, &problem](Recipe& recipe) { write_pointwise(problem, lanes, threads, count, recipe); }});
  };
  // While all threads fit on the GPU at once, the kernel is latency-bound, so each takes as little as it can.
  const int64_t vectors = problem.typical(count_vectors(problem, problem.row_axes(), lanes));
  if (vectors <= 2048 * problem.multiprocessors()) {
    offer(128, 1);
    if (vectors > 512 * problem.multiprocessors()) offer(256, 2);
  } else {
    const int count = items_for_bandwidth(problem, lanes);
    offer(256, count);
    offer(128, 2 * count);
  }
  return schedules;
}

}  // namespace ingot::cuda
