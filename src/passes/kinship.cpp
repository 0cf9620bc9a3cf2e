#include "passes/kinship.h"

#include <algorithm>
#include <functional>

#include "passes/analysis.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// A long sum keeps its latest sources, which bounds the work for each value.
constexpr size_t most_sources = 8;

bool is_any_of(Value value, std::initializer_list<Function> functions) {
  return std::ranges::any_of(functions, [&](Function function) { return value.is(function); });
}

/// The inputs of which a large one makes the result large.
Values growing_inputs(Value value) {
  using enum Function;
  const Values& inputs = value.node().inputs;
  const bool grows_with_all = is_any_of(
      value, {add, sub, mul, pow, sqrt, neg, abs, min, max, select, floor, ceil, round, cast, relu, gelu, gelu_tanh});
  if (grows_with_all || value.as<op::Scatter>()) return inputs;
  if (value.as<op::Reduce>() || value.as<op::Scan>() || (value.as<op::TopK>() && value.slot() == 0)) return {inputs[0]};
  const Epilogue* epilogue = epilogue_in(value.node().op);
  return epilogue != nullptr && epilogue->has_residual() ? Values{inputs.back()} : moved_inputs(value);
}

bool takes_part(Value value) {
  return value.as<op::Reindex>() && (!as_unguarded(value) || product(value.shape()) != product(value.input(0).shape()));
}

bool may_repeat(Value value) {
  if (value.as<op::Concat>() || value.as<op::Gather>()) return true;
  return value.as<op::Reindex>() && !proves_at_most(product(value.shape()), product(value.input(0).shape()));
}

bool pools(Value value) {
  const auto* reduce = value.as<op::Reduce>();
  return (reduce != nullptr && reduce->reduction == Reduction::max) || is_sum(value);
}

bool ranges_lie_apart(const Expr& a, const Expr& b) {
  return a.range().max < b.range().min || b.range().max < a.range().min;
}

/// As halves do, or as odd and even positions do.
bool coordinates_lie_apart(const Expr& a, const Expr& b) {
  return ranges_lie_apart(a, b) || std::ranges::any_of(a.terms(), [&](const Term& term) {
           return term.coefficient > 1 && ranges_lie_apart(mod(a, term.coefficient), mod(b, term.coefficient));
         });
}

bool parts_lie_apart(Value a, Value b) {
  if (!a || !b || a.input(0) != b.input(0)) return false;
  return !std::ranges::equal(a.as<op::Reindex>()->source, b.as<op::Reindex>()->source,
                             std::not_fn(coordinates_lie_apart));
}

}  // namespace

Kinship::Kinship(const Graph& graph) : sources_(graph.value_count()) {
  const ValueSet constants = constant_values(graph);
  for (const Node& node : graph.nodes()) {
    for (int slot = 0; slot < node.outputs.size(); ++slot) {
      const Value value = node.output(slot);
      if (value.element() != DataType::boolean && !value.as<op::Iota>() && !constants.contains(value))
        sources_[value.id()] = find_sources(value);
    }
  }
}

bool Kinship::overlap(const Source& a, const Source& b) {
  return a.whole == b.whole && !parts_lie_apart(a.first_part, b.first_part) &&
         !parts_lie_apart(a.last_part, b.last_part);
}

bool Kinship::are_kin(Value a, Value b) const {
  return a == b || std::ranges::find_first_of(sources_[a.id()], sources_[b.id()], overlap) != sources_[a.id()].end();
}

bool Kinship::measures(Value measure, Value value) const {
  const auto covers = [](const Source& pool, const Source& part) { return pool.is_pooled && overlap(pool, part); };
  const std::vector<Source>& sources = sources_[measure.id()];
  return std::ranges::find_first_of(sources, sources_[value.id()], covers) != sources.end();
}

std::vector<Kinship::Source> Kinship::find_sources(Value value) const {
  // Any divisor but a constant or a count may undo what the dividend grows with.
  const bool is_scaled = value.is(Function::div) && sources_[value.input(1).id()].empty();
  const Values inputs = is_scaled ? Values{value.input(0)} : growing_inputs(value);

  std::vector<Source> sources;
  const auto note = [&](const Source& source) {
    if (std::ranges::count(sources, source) > 0) return;
    if (sources.size() == most_sources) sources.erase(sources.begin());
    sources.push_back(source);
  };
  const bool is_part = takes_part(value);
  const bool repeats = may_repeat(value);
  for (const Value input : inputs) {
    for (Source source : sources_[input.id()]) {
      if (is_part && !source.is_repeated) source.last_part = value;
      if (!source.first_part) source.first_part = source.last_part;
      source.is_repeated |= repeats;
      source.is_pooled |= pools(value);
      note(source);
    }
  }
  if (inputs.empty() || is_heavy(value.node())) note({value});
  return sources;
}

}  // namespace ingot::passes
