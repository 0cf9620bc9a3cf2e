#include "passes/kinship.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// A long sum keeps its latest sources, which bounds the work for each value.
constexpr size_t most_sources = 8;

/// Whether a large input can make the result about as large.
bool passes_growth_on(Value value) {
  const auto* map = value.as<op::Map>();
  if (map == nullptr) {
    return !moved_inputs(value).empty() || value.as<op::Reduce>() || value.as<op::Scan>() || value.as<op::Scatter>();
  }
  using enum Function;
  constexpr std::array growing = {add,    sub,   mul,  neg,   abs,  relu, min,       max,
                                  select, floor, ceil, round, cast, gelu, gelu_tanh, pow};
  return std::ranges::count(growing, map->function) > 0;
}

bool takes_part(Value value) {
  return value.as<op::Reindex>() && (!as_unguarded(value) || product(value.shape()) != product(value.input(0).shape()));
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
      if (is_float(value.element()) && !constants.contains(value)) sources_[value.id()] = find_sources(value);
    }
  }
}

bool Kinship::are_kin(Value a, Value b) const {
  const auto overlap = [](const Source& left, const Source& right) {
    return left.whole == right.whole && !parts_lie_apart(left.first_part, right.first_part) &&
           !parts_lie_apart(left.last_part, right.last_part);
  };
  return std::ranges::find_first_of(sources_[a.id()], sources_[b.id()], overlap) != sources_[a.id()].end();
}

std::vector<Kinship::Source> Kinship::find_sources(Value value) const {
  // A computed divisor is nearly always a measure of the dividend.
  const bool is_scaled = value.is(Function::div) && sources_[value.input(1).id()].empty();
  if (!is_scaled && !passes_growth_on(value)) return {{value}};

  std::vector<Source> sources;
  for (const Value input : value.node().inputs) {
    for (Source source : sources_[input.id()]) {
      if (takes_part(value)) source = {source.whole, source.first_part ? source.first_part : value, value};
      if (std::ranges::count(sources, source) > 0) continue;
      if (sources.size() == most_sources) sources.erase(sources.begin());
      sources.push_back(source);
    }
  }
  if (sources.empty()) sources.push_back({value});
  return sources;
}

}  // namespace ingot::passes
