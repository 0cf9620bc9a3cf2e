#include "runtime/workload.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernel/walk.h"
#include "plan/joint.h"

namespace ingot {
namespace {

double count_of(std::span<const Expr> dims, const Sizes& sizes) {
  double count = 1;
  for (const Expr& dim : dims) count *= static_cast<double>(evaluate(dim, sizes));
  return count;
}

double operations_of(const Step& step, const Sizes& sizes) {
  const auto last = [&](const View& view) { return count_of(std::span(view.shape).last(1), sizes); };
  const auto rows = [&](const View& view) {
    return count_of(std::span(view.shape).first(view.shape.size() - 1), sizes);
  };
  if (std::holds_alternative<op::MatMul>(step.work)) {
    return 2 * count_of(step.outputs[0].shape, sizes) * last(step.inputs[0]);
  }
  if (std::holds_alternative<op::Linear>(step.work)) {
    return 2 * count_of(step.inputs[0].shape, sizes) * rows(step.inputs[1]);
  }
  if (const auto* conv = std::get_if<op::Conv>(&step.work)) {
    return 2 * rows(conv->transposed ? step.inputs[0] : step.outputs[0]) * count_of(step.inputs[1].shape, sizes);
  }
  if (const auto* attention = std::get_if<op::Attention>(&step.work)) {
    const auto queries = static_cast<double>(evaluate(step.inputs[0].shape[2], sizes));
    const auto keys = static_cast<double>(evaluate(step.inputs[1].shape[2], sizes));
    const double mean_keys = attention->causal ? (std::min(queries, keys) + 1) / 2 : keys;
    return 2 * rows(step.inputs[0]) * mean_keys * (last(step.inputs[0]) + last(step.inputs[2]));
  }
  if (std::holds_alternative<op::Recurrent>(step.work)) {
    return 2 * count_of(step.inputs[0].shape, sizes) * last(step.inputs[1]);
  }
  return 0;
}

/// A kernel may touch only a part of its view, as in looking up a few rows of a table.
double bytes_of(const View& view, std::optional<double> most_elements, const Sizes& sizes) {
  Dims distinct;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] != Expr(0)) distinct.push_back(view.shape[axis]);
  }
  const double elements = count_of(distinct, sizes);
  return std::min(elements, most_elements.value_or(elements)) * static_cast<double>(size_of(view.element));
}

}  // namespace

Workload workload_of(const Step& step, const Sizes& sizes) {
  std::vector<std::optional<double>> loads(step.inputs.size());
  std::vector<std::optional<double>> stores(step.outputs.size());
  if (const auto* fused = std::get_if<kernel::Kernel>(&step.work)) {
    const double points = count_of(kernel::extents_of(*fused), sizes);
    const auto add = [&](std::optional<double>& accesses) { accesses = accesses.value_or(0) + points; };
    for (const kernel::Instruction& instruction : fused->body) {
      if (const auto* load = std::get_if<kernel::Load>(&instruction.what)) add(loads[load->input]);
      if (const auto* store = std::get_if<kernel::Store>(&instruction.what)) add(stores[store->output]);
    }
  }
  Workload workload;
  for (const Step& part : parts_of(step)) workload.operations += operations_of(part, sizes);
  workload.has_8bit_operands = has_8bit_operands(parts_of(step)[0]);
  for (size_t input = 0; input < loads.size(); ++input) {
    workload.bytes += bytes_of(step.inputs[input], loads[input], sizes);
  }
  for (int output = 0; output < std::ssize(stores); ++output) {
    if (!is_scratch(step, output)) workload.bytes += bytes_of(step.outputs[output], stores[output], sizes);
  }
  return workload;
}

}  // namespace ingot
