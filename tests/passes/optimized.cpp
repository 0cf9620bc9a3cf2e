#include "passes/optimized.h"

#include "base/error.h"
#include "base/text.h"
#include "graph/inspect.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot::test {

std::vector<Tensor> sample_inputs(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const Value input : graph.inputs()) {
    Shape shape;
    for (const Expr& size : input.shape()) shape.push_back(size.constant().value_or(3));
    inputs.push_back(random_tensor(input.element(), shape, 100 + inputs.size()));
  }
  return inputs;
}

Graph optimized(std::string_view text, const passes::Options& options, std::vector<Tensor> inputs) {
  const Graph original = parse_graph(text);
  Graph result = passes::optimize(parse_graph(text), options);
  if (inputs.empty()) inputs = sample_inputs(original);
  const std::vector<Tensor> want = reference::evaluate(original, inputs);
  const std::vector<Tensor> got = reference::evaluate(result, inputs);
  const double tolerance = options.precision == Precision::fp16   ? 3e-3
                           : options.precision == Precision::bf16 ? 2e-2
                                                                  : 1e-5;
  for (size_t k = 0; k < want.size(); ++k) EXPECT_TRUE(close_to(got.at(k), want[k], tolerance)) << to_string(result);
  return result;
}

std::string work_in(const Graph& graph) {
  std::vector<std::string_view> kinds;
  for (const Node& node : graph.nodes()) {
    if (std::holds_alternative<op::Input>(node.op) || std::holds_alternative<op::Constant>(node.op)) continue;
    if (node.outputs.size() == 1 && (is_reshape(node.output()) || is_broadcast(node.output()))) continue;
    kinds.push_back(node.outputs.size() == 1 && as_transpose(node.output()) ? "transpose" : name_of(node.op));
  }
  return join(kinds, " ");
}

const Node& node_of(const Graph& graph, std::string_view kind) {
  for (const Node& node : graph.nodes()) {
    if (name_of(node.op) == kind) return node;
  }
  fail(Code::internal, "there is no {} in\n{}", kind, to_string(graph));
}

}  // namespace ingot::test
