#include "verify/overflow.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace ingot::verification {
namespace {

/// Looks through casts, which are attributed to their consumer, to the layer that produced the value.
std::string place_of(Value value) {
  while (value.is(Function::cast) || value.as<op::Reindex>()) value = value.input(0);
  if (const auto* input = value.as<op::Input>()) return "input " + quote(input->name);
  return value.node().origin.nodes().empty() ? "a constant" : value.node().origin.text();
}

/// Recomputes the node with an fp32 result, to tell an overflow from an infinity that is intended or propagated.
std::optional<Overflow> overflow_in(const Node& node, std::span<const Tensor> operands, const Tensor& result,
                                    Sizes sizes) {
  const bool computes = std::holds_alternative<op::Map>(node.op) || std::holds_alternative<op::Reduce>(node.op) ||
                        epilogue_in(node.op) != nullptr;
  if (!computes || result.type() != DataType::float16) return std::nullopt;
  const std::vector<double> fp16 = reals_in(result);
  if (std::ranges::none_of(fp16, [](double value) { return std::isinf(value); })) return std::nullopt;

  Node in_fp32 = node;
  in_fp32.outputs[0].element = DataType::float32;
  const std::vector<double> fp32 = reals_in(reference::evaluate(in_fp32, operands, sizes)[0]);
  double magnitude = 0;
  for (size_t at = 0; at < fp32.size(); ++at) {
    if (std::isinf(fp16[at]) && std::isfinite(fp32[at])) magnitude = std::max(magnitude, std::abs(fp32[at]));
  }
  return magnitude > 0 ? std::optional(Overflow{place_of(node.output()), magnitude}) : std::nullopt;
}

std::optional<Overflow> first_overflow(const Graph& graph, std::span<const Tensor> inputs) {
  Sizes sizes = sizes_of_inputs(graph, inputs);
  std::optional<Overflow> first;
  const auto evaluate_until_found = [&](const Node& node,
                                        std::span<const Tensor> operands) -> std::optional<std::vector<Tensor>> {
    if (first) return std::nullopt;
    std::vector<Tensor> results = reference::evaluate(node, operands, sizes);
    if (!results.empty()) first = overflow_in(node, operands, results[0], sizes);
    return results;
  };
  reference::walk(graph, inputs, evaluate_until_found);
  return first;
}

}  // namespace

std::optional<Overflow> find_overflow(const Rebuilder& rebuilder, const Case& given) {
  ImportedCase start = rebuilder.import(given);
  return first_overflow(passes::optimize(std::move(start.imported.graph), rebuilder.subject().passes), start.inputs);
}

}  // namespace ingot::verification
