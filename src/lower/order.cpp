#include "lower/order.h"

#include <algorithm>
#include <numeric>

#include "base/data_type.h"
#include "kernel/cost.h"

namespace ingot::lowering {
namespace {

/// For each step: the last ones before it to write the buffers that it touches.
std::vector<std::vector<int>> prerequisites_of(const Program& program) {
  std::vector<std::vector<int>> prerequisites(program.steps.size());
  std::vector<int> last_writer(program.buffers.size(), -1);
  for (int step = 0; step < program.steps.size(); ++step) {
    for (const auto* views : {&program.steps[step].inputs, &program.steps[step].outputs}) {
      for (const View& view : *views) {
        if (last_writer[view.buffer] >= 0) prerequisites[step].push_back(last_writer[view.buffer]);
      }
    }
    for (const View& view : program.steps[step].outputs) last_writer[view.buffer] = step;
  }
  return prerequisites;
}

/// Runs each step just before the first that needs it, which finishes one branch before it starts the next.
std::vector<int> depth_first_order(const Program& program) {
  const std::vector<std::vector<int>> prerequisites = prerequisites_of(program);
  const auto count = static_cast<int>(program.steps.size());
  std::vector<int> first_reader(count, count);
  std::vector<int> depth(count);
  for (int step = 0; step < count; ++step) {
    for (const int earlier : prerequisites[step]) {
      first_reader[earlier] = std::min(first_reader[earlier], step);
      depth[step] = std::max(depth[step], depth[earlier] + 1);
    }
  }

  std::vector<int> order;
  std::vector<bool> is_opened(count);
  std::vector<bool> is_done(count);
  const auto finish = [&](int goal) {
    for (std::vector<int> stack = {goal}; !stack.empty();) {
      const int step = stack.back();
      if (is_opened[step]) {
        if (!is_done[step]) order.push_back(step);
        is_done[step] = true;
        stack.pop_back();
        continue;
      }
      is_opened[step] = true;
      const size_t below = stack.size();
      stack.insert(stack.end(), prerequisites[step].rbegin(), prerequisites[step].rend());
      // The longest chain goes first, so that the short ones' results are not live while it runs.
      std::stable_sort(stack.begin() + below, stack.end(), [&](int a, int b) { return depth[a] < depth[b]; });
    }
  };

  for (int begin = 0, end = 0; begin < count; begin = ++end) {
    while (end < count && program.steps[end].defines.empty()) ++end;
    for (int step = begin; step < end; ++step) {
      if (first_reader[step] >= end) finish(step);
    }
    if (end < count) finish(end);
  }
  return order;
}

double peak_bytes(const Program& program, const std::vector<int>& order) {
  std::vector<int> first(program.buffers.size(), -1);
  std::vector<int> last(program.buffers.size(), -1);
  for (int turn = 0; turn < order.size(); ++turn) {
    const Step& step = program.steps[order[turn]];
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        if (first[view.buffer] < 0) first[view.buffer] = turn;
        last[view.buffer] = turn;
      }
    }
  }
  std::vector<double> change(order.size() + 1);
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    if (buffer.role != Buffer::Role::temporary || first[i] < 0) continue;
    const double bytes = kernel::estimated_count(buffer.type.shape) * static_cast<double>(size_of(buffer.type.element));
    change[first[i]] += bytes;
    change[last[i] + 1] -= bytes;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return std::ranges::max(change);
}

}  // namespace

void order_steps(Program& program) {
  std::vector<int> given(program.steps.size());
  std::iota(given.begin(), given.end(), 0);
  const std::vector<int> order = depth_first_order(program);
  if (peak_bytes(program, order) >= peak_bytes(program, given)) return;

  std::vector<Step> steps;
  for (const int step : order) steps.push_back(std::move(program.steps[step]));
  program.steps = std::move(steps);
}

}  // namespace ingot::lowering
