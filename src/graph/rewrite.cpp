#include "graph/rewrite.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"

namespace ingot {

Graph Rewriter::run(const Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  Builder& builder = rewriter.builder_;
  for (const Node& node : graph.nodes()) {
    poll_cancellation();
    rewriter.current_ = &node;
    if (rewriter.has_started_) builder.set_origin(node.origin);
    const std::optional<Values> results =
        std::holds_alternative<op::Input>(node.op) ? std::nullopt : rule(rewriter, node);
    if (results) rewriter.start();
    if (rewriter.has_started_)
      rewriter.replace(node, results ? *results : builder.copy(node, rewriter.inputs_of(node)));
  }
  if (!rewriter.has_started_) return graph;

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

/// On the first call, copies all the nodes before the current one.
void Rewriter::start() {
  if (std::exchange(has_started_, true)) return;
  replacements_.resize(graph_.value_count());
  // First, so that a check that a copied node repeats keeps its first wording.
  for (const Check& check : graph_.checks()) {
    builder_.set_origin(check.origin);
    builder_.require(check.condition, check.message, check.shown);
  }
  for (const Node& node : graph_.nodes()) {
    builder_.set_origin(node.origin);
    if (&node == current_) break;
    replace(node, builder_.copy(node, inputs_of(node)));
  }
}

void Rewriter::replace(const Node& old, const Values& results) {
  ensure(results.size() == old.outputs.size(), "a rule gives one value for each output of a node");
  std::ranges::copy(results, replacements_.begin() + old.first_value_id);
}

Builder& Rewriter::builder() {
  start();
  return builder_;
}

Value Rewriter::operator[](Value old) {
  start();
  return replacements_[old.id()];
}

Values Rewriter::inputs_of(const Node& old) {
  Values inputs;
  inputs.reserve(old.inputs.size());
  for (const Value input : old.inputs) inputs.push_back((*this)[input]);
  return inputs;
}

std::optional<Op> with_subgraphs(const Op& op, const GraphTransform& transform) {
  const auto transformed = [&](const Graph& subgraph) { return std::make_shared<const Graph>(transform(subgraph)); };
  if (const auto* branch = std::get_if<op::If>(&op)) {
    return op::If{transformed(*branch->then_branch), transformed(*branch->else_branch)};
  }
  if (const auto* loop = std::get_if<op::Loop>(&op)) return op::Loop{transformed(*loop->body), loop->carried};
  return std::nullopt;
}

Graph transform_subgraphs(const Graph& graph, const GraphTransform& transform) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
    std::optional<Op> op = with_subgraphs(node.op, transform);
    if (!op) return std::nullopt;
    return rewriter.builder().control_flow(std::move(*op), rewriter.inputs_of(node), node.outputs, node.defines);
  });
}

}  // namespace ingot
