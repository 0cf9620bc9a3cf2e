#include "generate/position_limit.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "generate/step_model.h"
#include "passes/analysis.h"
#include "passes/extract.h"
#include "reference/evaluate.h"

namespace ingot::generation {
namespace {

/// The Gathers that depend on the tokens held and on no other input. It takes [1, 1] for its sizes, and the count.
Graph position_lookups(const Graph& step) {
  passes::ValueSet reads_held(step), reads_others(step);
  Builder builder;
  builder.input("sizes", {DataType::uint8, step.inputs()[0].shape()});
  Values known;
  for (const Node& node : step.nodes()) {
    const auto* input = std::get_if<op::Input>(&node.op);
    const auto reads = [&](const passes::ValueSet& set) {
      return std::ranges::any_of(node.inputs, [&](Value value) { return set.contains(value); });
    };
    for (int slot = 0; slot < std::ssize(node.outputs); ++slot) {
      if (input != nullptr ? input->name == held_input : reads(reads_held)) reads_held.insert(node.output(slot));
      if (input != nullptr ? input->name != held_input : reads(reads_others)) reads_others.insert(node.output(slot));
    }
    if (std::holds_alternative<op::Gather>(node.op) && reads(reads_held) && !reads(reads_others))
      builder.output(std::to_string(node.id), passes::copy_with_sources(builder, step, node.output(), known));
  }
  return builder.finish();
}

}  // namespace

int64_t find_position_limit(const Graph& step, int64_t capacity) {
  const Graph lookups = position_lookups(step);
  const auto has_rows = [&](int64_t held) {
    try {
      reference::evaluate(lookups, std::vector{Tensor(DataType::uint8, {1, 1}), Tensor::from({1}, Shape{held})});
      return true;
    } catch (const Error& error) {
      if (error.code() == Code::cancelled) throw;
      return false;
    }
  };
  // Where even the first position fails, the lookups need other sizes, and tell nothing.
  if (lookups.outputs().empty() || has_rows(capacity - 1) || !has_rows(0)) return capacity;
  return *std::ranges::partition_point(std::views::iota(int64_t{0}, capacity), has_rows);
}

}  // namespace ingot::generation
