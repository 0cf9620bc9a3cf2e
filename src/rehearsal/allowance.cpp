#include "rehearsal/allowance.h"

#include <algorithm>

#include "base/error.h"
#include "graph/inspect.h"
#include "rehearsal/swatch.h"

namespace ingot::rehearsal {
namespace {

constexpr double work_of_element = 32;
/// Of finding where a row lies.
constexpr double work_of_place = 1 << 11;
constexpr double work_of_tensor = 1 << 12;
constexpr double work_of_rehearsal = 1 << 30;
/// How many times the foreseen work is allowed.
constexpr double generosity = 4;
/// Enough for a few rows of the largest layers.
constexpr double largest_grant = 32 * work_of_rehearsal;
constexpr int64_t fewest_rows = 4;

double value_of(const Expr& e, const Sizes& sizes) {
  const auto given_or_guessed = [&](const Atom& size) { return Expr(sizes.find(size.id).value_or(guess_for(size))); };
  try {
    return static_cast<double>(substitute(e, given_or_guessed).offset());
  } catch (const Error&) {
    return 0;  // It overflows, so its node will fail at once.
  }
}

double work_of_row(const Graph& graph, const Sizes& sizes);

double work_of_row(const Node& node, const Sizes& sizes) {
  double work = 0;
  for (const Graph* subgraph : subgraphs_of(node.op)) work += work_of_row(*subgraph, sizes);
  if (node.outputs.empty() || node.outputs[0].shape.empty() || node.output().as<op::Constant>()) return work;
  const Value result = node.output();
  const double columns = value_of(result.shape().back(), sizes);
  if (result.as<op::Attention>()) {
    const double keys = value_of(result.input(1).shape()[2], sizes);
    return value_of(result.shape()[1], sizes) * columns * (4 * work_of_element + 2 * keys);
  }
  if (result.as<op::TopK>()) return value_of(result.input(0).shape().back(), sizes) * work_of_sorting;
  if (result.as<op::Softmax>() || result.as<op::Scan>()) return work_of_place + columns * work_of_element;
  if (epilogue_in(node.op) == nullptr) {
    return work + work_of_place + std::min<double>(columns, most_columns) * work_of_element;
  }
  const Dims& weights = result.input(1).shape();
  const auto* conv = result.as<op::Conv>();
  const double terms =
      value_of(conv != nullptr ? product(std::span(weights).subspan(1)) : result.input(0).shape().back(), sizes);
  const double read = conv != nullptr ? terms * static_cast<double>(conv->groups) : terms;
  const double taps =
      terms / std::max(value_of(weights[conv != nullptr ? weights.size() - 1 : weights.size() - 2], sizes), 1.0);
  return taps * work_of_place + (columns + read) * work_of_element + columns * terms;
}

double work_of_row(const Graph& graph, const Sizes& sizes) {
  double work = 0;
  for (const Node& node : graph.nodes()) work += work_of_row(node, sizes);
  return work;
}

}  // namespace

int64_t guess_for(const Atom& size) {
  return std::clamp<int64_t>(4, size.range.min, size.range.max);
}

int64_t affordable_rows(const Graph& graph, const Sizes& typical) {
  return std::max(static_cast<int64_t>(work_of_rehearsal / std::max(work_of_row(graph, typical), 1.0)), fewest_rows);
}

Allowance::Allowance() : left_(generosity * work_of_rehearsal) {}

void Allowance::grant(const Node& node, const Sizes& sizes, int64_t rows) {
  const auto tensors = static_cast<double>(node.inputs.size() + node.outputs.size());
  const double foreseen = tensors * work_of_tensor + static_cast<double>(rows) * work_of_row(node, sizes);
  left_ += std::clamp(generosity * foreseen, 0.0, largest_grant);
}

double Allowance::floor_for_loop() const {
  return left_ - std::clamp(left_ / generosity, 0.0, work_of_rehearsal);
}

void Allowance::spend_on(const Shape& shape, int64_t products) {
  for (const int64_t size : shape) {
    if (size < 0) fail(Code::invalid_argument, "a size is {}", size);
  }
  const double elements = elements_in(shape);
  const double rows = shape.empty() ? 1 : elements / static_cast<double>(std::max<int64_t>(shape.back(), 1));
  const double work =
      work_of_tensor + rows * work_of_place / generosity + elements * (work_of_element + static_cast<double>(products));
  if (elements > most_elements || work > left_) fail(Code::unsupported, "it would take too long");
  left_ -= work;
}

}  // namespace ingot::rehearsal
