#include <algorithm>

#include "graph/decompose.h"
#include "graph/packed_weights.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// More would keep results alive long before their use, as when every layer of a decoder reads the encoder's output.
constexpr size_t most_merged = 4;
/// Each result must start on a boundary that vector loads accept.
constexpr int64_t column_multiple = 8;

bool is_mergeable(const Node& node, Value x, const ValueSet& constants, const Uses& uses) {
  if (!std::holds_alternative<op::MatMul>(node.op) || uses.is_output(node.output())) return false;
  // The scales of an integer MatMul join its epilogue later, which they cannot do through a slice.
  if (node.output().element() == DataType::int32) return false;
  const Contraction matmul = *Contraction::of(node.output());
  return matmul.x == x && !matmul.residual && matmul.weights.rank() == 2 &&
         (constants.contains(matmul.weights) || unpack_behind(matmul.weights)) &&
         matmul.weights.shape()[1].offset() % column_multiple == 0 && (!matmul.bias || constants.contains(matmul.bias));
}

/// The activation that the merged MatMul must apply for this member. None if only Maps read the member, since their
/// kernel can apply it.
Activation needed_activation(Value matmul, const Uses& uses) {
  const auto is_map = [](const Node* reader) { return std::holds_alternative<op::Map>(reader->op); };
  return std::ranges::all_of(uses.readers(matmul), is_map) ? Activation{}
                                                           : matmul.as<op::MatMul>()->epilogue.activation;
}

bool have_like_weights(Value matmul, Value other) {
  const Value a = unpack_behind(matmul.input(1)), b = unpack_behind(other.input(1));
  return a && b ? are_packed_alike(a, b) : !a && !b;
}

/// The groups of MatMuls to merge, each in graph order.
std::vector<Values> find_groups(const Graph& graph, const Uses& uses) {
  const ValueSet constants = constant_values(graph);
  const auto activation_of = [&](Value matmul) { return needed_activation(matmul, uses); };
  std::vector<Values> groups;
  for (const Node& node : graph.nodes()) {
    if (node.outputs.size() != 1) continue;
    const size_t first_group = groups.size();
    for (const Node* reader : uses.readers(node.output())) {
      if (!is_mergeable(*reader, node.output(), constants, uses)) continue;
      const bool joins_last = groups.size() > first_group && groups.back().size() < most_merged &&
                              groups.back()[0].element() == reader->output().element() &&
                              have_like_weights(groups.back()[0], reader->output()) &&
                              activation_of(groups.back()[0]) == activation_of(reader->output());
      (joins_last ? groups.back() : groups.emplace_back()).push_back(reader->output());
    }
  }
  std::erase_if(groups, [](const Values& group) { return group.size() < 2; });
  return groups;
}

/// Copies the constant nodes behind a value early, because a group's first member needs the weights of its last.
class EarlyCopier {
 public:
  explicit EarlyCopier(const Graph& graph) : copies_(graph.value_count()) {}

  Value copy(Builder& builder, Value constant) {
    for (Values pending = {constant}; !pending.empty();) {
      const Node& node = pending.back().node();
      const size_t waiting = pending.size();
      Values inputs;
      for (const Value input : node.inputs) {
        inputs.push_back(copies_[input.id()]);
        if (!inputs.back()) pending.push_back(input);
      }
      if (pending.size() > waiting) continue;
      builder.set_origin(node.origin);
      std::ranges::copy(builder.copy(node, inputs), copies_.begin() + node.first_value_id);
      pending.pop_back();
    }
    return copies_[constant.id()];
  }

 private:
  Values copies_;
};

Value merge(Rewriter& rewriter, const Values& group, const Activation& activation, EarlyCopier& copier) {
  Builder& builder = rewriter.builder();
  Values weights;
  Values biases;
  Values scales;
  bool has_bias = false;
  Origin origin;
  for (const Value member : group) {
    const Contraction matmul = *Contraction::of(member);
    weights.push_back(copier.copy(builder, matmul.weights));
    biases.push_back(matmul.bias ? copier.copy(builder, matmul.bias)
                                 : builder.full({member.element(), {member.shape().back()}}, 0));
    if (matmul.scales) scales.push_back(copier.copy(builder, matmul.scales));
    has_bias |= bool(matmul.bias);
    origin = origin.merged(member.node().origin);
  }
  builder.set_origin(origin);
  Contraction merged = *Contraction::of(rewriter, group[0]);
  merged.epilogue().activation = activation;
  merged.weights = builder.concat(weights, 1);
  if (has_bias) merged.bias = builder.concat(biases, 0);
  if (merged.scales) merged.scales = builder.concat(scales, 0);
  return merged.build(builder);
}

}  // namespace

Graph merge_matmuls(const Graph& graph) {
  EarlyCopier copier(graph);
  const Uses& uses = graph.uses();
  const std::vector<Values> groups = find_groups(graph, uses);
  std::vector<const Values*> group_of(graph.value_count());
  for (const Values& group : groups) {
    for (const Value member : group) group_of[member.id()] = &group;
  }
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const Values* group = group_of[old.id()];
    if (group == nullptr) return {};
    Expr start = 0;
    for (auto member = group->begin(); *member != old; ++member) start = start + member->shape().back();
    // The builder shares equal nodes, so the members get one MatMul.
    const Activation shared = needed_activation(old, uses);
    const Value merged = merge(rewriter, *group, shared, copier);
    const Value part = rewriter.builder().slice(merged, old.rank() - 1, start, old.shape().back());
    const Activation& own = old.as<op::MatMul>()->epilogue.activation;
    return own == shared ? part : decompose(rewriter.builder(), own, part);
  });
}

}  // namespace ingot::passes
