#include "verify/overflow.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace ingot::verification {
namespace {

/// A cast bears the name of the layer that wanted it, and the layer to blame is the one that made the value.
std::string place_of(Value value) {
  while (value.is(Function::cast) || value.as<op::Reindex>()) value = value.input(0);
  if (const auto* input = value.as<op::Input>()) return "input " + quote(input->name);
  return value.node().origin.nodes().empty() ? "a constant" : value.node().origin.text();
}

/// Computes the node again with a wide result, to tell an overflow from an infinity that was meant or passed on.
std::optional<Overflow> overflow_in(const Node& node, std::span<const Tensor> operands, const Tensor& result,
                                    Sizes sizes) {
  const bool computes = std::holds_alternative<op::Map>(node.op) || std::holds_alternative<op::Reduce>(node.op) ||
                        epilogue_in(node.op) != nullptr;
  if (!computes || result.type() != DataType::float16) return std::nullopt;
  const std::vector<double> narrow = reals_in(result);
  if (std::ranges::none_of(narrow, [](double value) { return std::isinf(value); })) return std::nullopt;

  Node widened = node;
  widened.outputs[0].element = DataType::float32;
  const std::vector<double> wide = reals_in(reference::evaluate(widened, operands, sizes)[0]);
  double magnitude = 0;
  for (size_t at = 0; at < wide.size(); ++at) {
    if (std::isinf(narrow[at]) && std::isfinite(wide[at])) magnitude = std::max(magnitude, std::abs(wide[at]));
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

std::optional<Overflow> find_overflow(const Workbench& workbench, const Case& given) {
  ImportedCase start = workbench.import(given);
  return first_overflow(passes::optimize(std::move(start.imported.graph), workbench.subject().passes), start.inputs);
}

}  // namespace ingot::verification
