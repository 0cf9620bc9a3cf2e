#include "graph/rewrite.h"

#include "base/error.h"
#include "base/text.h"

namespace ingot {

Graph Rewriter::run(const Graph& graph, const Rule& rule) {
  Rewriter rewriter;
  Builder& builder = rewriter.builder_;
  rewriter.replacements_.resize(graph.value_count());

  // First, so that a check that a copied node repeats keeps its first wording.
  for (const Check& check : graph.checks()) {
    builder.set_origin(check.origin);
    builder.require(check.condition, check.message, check.shown);
  }
  for (const Node& node : graph.nodes()) {
    builder.set_origin(node.origin);
    std::optional<Values> results = std::holds_alternative<op::Input>(node.op) ? std::nullopt : rule(rewriter, node);
    if (!results) results = builder.copy(node, rewriter.inputs_of(node));
    ensure(results->size() == node.outputs.size(), "a rule gives one value for each output of a node");
    std::copy(results->begin(), results->end(), rewriter.replacements_.begin() + node.first_value_id);
  }
  for (const Output& output : graph.outputs()) {
    const Value value = rewriter[output.value];
    if (value.type() != output.value.type()) {
      fail(Code::internal, "a rewrite turned output {} from {} into {}", quote(output.name),
           to_string(output.value.type()), to_string(value.type()));
    }
    builder.output(output.name, value);
  }
  return builder.finish();
}

Values Rewriter::inputs_of(const Node& old) const {
  Values inputs;
  inputs.reserve(old.inputs.size());
  for (const Value input : old.inputs) inputs.push_back((*this)[input]);
  return inputs;
}

Graph transform_subgraphs(const Graph& graph, const std::function<Graph(const Graph&)>& transform) {
  const auto transformed = [&](const Graph& subgraph) { return std::make_shared<const Graph>(transform(subgraph)); };
  return Rewriter::run(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
    Op op;
    if (const auto* branch = std::get_if<op::If>(&node.op)) {
      op = op::If{transformed(*branch->then_branch), transformed(*branch->else_branch)};
    } else if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      op = op::Loop{transformed(*loop->body), loop->carried};
    } else {
      return std::nullopt;
    }
    return rewriter.builder().control_flow(std::move(op), rewriter.inputs_of(node), node.outputs, node.defines);
  });
}

}  // namespace ingot
