#include "backends/cuda/generate/problem.h"

#include <algorithm>

#include "base/data_type.h"
#include "kernel/indexing.h"
#include "kernel/walk.h"

namespace ingot::cuda {
namespace {

constexpr int64_t guessed_size = 64;
constexpr int most_splits = 8;

/// Splits an index that is divided by a constant factor of its extent.
std::optional<kernel::Split> split_for(const Atom& division) {
  const Atom* index = division.left.as_atom();
  const int64_t divisor = division.right.constant().value_or(0);
  if (index == nullptr || index->kind != Atom::Kind::index || divisor <= 1) return {};
  if (known_divisor(index->right) % divisor != 0) return {};
  return kernel::Split{index->id, divisor};
}

// `e` at the typical sizes, with one index at `coordinate` and all other indices and data at 0.
int64_t probe(const Expr& e, const StepOptions& options, int axis, int64_t coordinate) {
  Sizes sizes;
  Shape indices;
  Shape data;
  for_each_variable(e, [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::size) {
      const int64_t guess = std::clamp(guessed_size, atom.range.min, atom.range.max);
      sizes.set(atom.id, options.typical_sizes.find(atom.id).value_or(guess));
      return;
    }
    Shape& values = atom.kind == Atom::Kind::index ? indices : data;
    values.resize(std::max<size_t>(values.size(), atom.id + 1));
    if (atom.kind == Atom::Kind::index && atom.id == axis) values[axis] = coordinate;
  });
  return evaluate(e, sizes, indices, data);
}

}  // namespace

int64_t typical_value(const Expr& e, const StepOptions& options) {
  return probe(e, options, 0, 0);
}

Problem::Problem(const kernel::Kernel& kernel, const Step& step, const StepOptions& options, const Target& target,
                 AxisSplits splits)
    : kernel_(kernel::split_axes(kernel, split_for, kernel::SplitOrder::outermost_first,
                                 splits == AxisSplits::none ? 0 : most_splits)),
      step_(step),
      options_(options),
      target_(target),
      extents_(kernel::extents_of(kernel_)) {
  for (int axis = 0; axis < extents_.size(); ++axis) {
    (axis < kernel_.rows.size() ? row_axes_ : column_axes_).push_back(axis);
  }
  const auto count = [&](const Dims& shape) { return std::max(static_cast<double>(typical(product(shape))), 1.0); };
  const double rows = count(kernel_.rows);
  const double columns = count(kernel_.columns);
  const std::vector<bool> varies = kernel::varies_by_column(kernel_);
  for (Register r = 0; r < kernel_.body.size(); ++r) {
    const auto* load = std::get_if<kernel::Load>(&kernel_.body[r].what);
    const auto* store = std::get_if<kernel::Store>(&kernel_.body[r].what);
    if (load == nullptr && store == nullptr) continue;
    const View& view = load != nullptr ? step.inputs[load->input] : step.outputs[store->output];
    const auto bytes = static_cast<int>(size_of(view.element));
    accesses_.push_back({.instruction = r,
                         .is_store = store != nullptr,
                         .is_constant = view.is_constant,
                         .element_bytes = bytes,
                         .offset = view.offset + (load != nullptr ? load->offset : store->offset),
                         .traffic = bytes * std::min(count(view.shape), varies[r] ? rows * columns : rows)});
  }
}

bool Problem::is_contiguous(const Access& access, int axis) const {
  if (const auto stride = stride_along(access.offset, axis)) return std::abs(typical(*stride)) == 1;
  const int64_t middle = (typical(extents_[axis]) - 1) / 2;
  const auto steps_by_one = [&](int64_t from) {
    return std::abs(probe(access.offset, options_, axis, from + 1) - probe(access.offset, options_, axis, from)) == 1;
  };
  return steps_by_one(0) || steps_by_one(1) || steps_by_one(middle);
}

std::optional<int> Problem::contiguous_axis(const std::vector<Access>& accesses, const Axes& axes) const {
  std::optional<int> best;
  std::pair<double, int64_t> best_score;
  for (const int axis : axes) {
    std::pair<double, int64_t> score = {0, typical(extents_[axis])};
    for (const Access& access : accesses) score.first += is_contiguous(access, axis) ? access.traffic : 0;
    if (score.first == 0 || score < best_score) continue;
    best = axis;
    best_score = score;
  }
  return best;
}

}  // namespace ingot::cuda
