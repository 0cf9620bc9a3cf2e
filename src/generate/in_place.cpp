#include "generate/in_place.h"

#include <algorithm>

#include "generate/causal_window.h"
#include "generate/relative_bias.h"
#include "graph/builder.h"
#include "passes/analysis.h"
#include "passes/match.h"

// Copies the graph without the old caches. Whatever is computed from them, or has their sizes, is dropped, and the
// rewrite fails if an output is.

namespace ingot::generation {
namespace {

class CacheRewriter {
 public:
  CacheRewriter(const Graph& graph, const StepModel& step, std::optional<DataType> half)
      : graph_(graph), step_(step), half_(half), copies_(graph.value_count()), shares_positions_(graph) {
    for (const Value input : graph.inputs()) {
      if (!is_cache(input)) continue;
      if (step.caches_grow) past_ = input.shape()[2];
      for_each_variable(product(std::span(input.shape()).subspan(1)),
                        [&](const Atom& size) { dropped_sizes_.insert(size.id); });
    }
  }

  std::optional<InPlaceStep> run() {
    if (step_.caches_grow && (graph_.has<op::If, op::Loop>() || past_.as_atom() == nullptr)) return std::nullopt;
    for (const Check& check : graph_.checks()) {
      builder_.set_origin(check.origin);
      if (!is_dropped({&check.condition, 1}) && !is_dropped(check.shown))
        builder_.require(check.condition, check.message, check.shown);
    }
    for (const Node& node : graph_.nodes()) {
      builder_.set_origin(node.origin);
      const Values copies = copy(node);
      if (copies.empty() && !node.defines.empty() && !can_copy(node)) return std::nullopt;
      std::ranges::copy(copies, copies_.begin() + node.first_value_id);
    }
    for (const Output& output : graph_.outputs()) {
      const bool returns_cache = std::ranges::count(step_.caches, output.name, &CachePair::output) > 0;
      const Value value = returns_cache ? updated_[output.value.id()] : copies_[output.value.id()];
      if (!value) return std::nullopt;
      builder_.output(output.name, value);
    }
    return InPlaceStep{builder_.finish(), shares_positions_.contains(graph_.outputs()[0].value)};
  }

 private:
  /// What a CachedAttention needs besides its causal mask.
  struct Mask {
    int64_t window = 0;
    Value bias = {};
  };

  bool is_cache(Value value) const {
    const auto* input = value.as<op::Input>();
    return input != nullptr && std::ranges::count(step_.caches, input->name, &CachePair::input) > 0;
  }

  bool is_dropped(std::span<const Expr> exprs) const {
    bool found = false;
    for (const Expr& e : exprs) {
      for_each_variable(
          e, [&](const Atom& atom) { found |= atom.kind == Atom::Kind::size && dropped_sizes_.contains(atom.id); });
    }
    return found;
  }

  bool can_copy(const Node& node) const {
    const auto has_dropped_size = [&](const Type& type) { return is_dropped(type.shape); };
    if (std::ranges::any_of(node.outputs, has_dropped_size)) return false;
    if (!std::ranges::all_of(node.inputs, [&](Value input) { return static_cast<bool>(copies_[input.id()]); }))
      return false;
    if (const auto* reindex = std::get_if<op::Reindex>(&node.op))
      return !is_dropped(reindex->source) && !is_dropped(reindex->guards);
    if (const auto* gather = std::get_if<op::Gather>(&node.op)) return !is_dropped(gather->source);
    if (const auto* scatter = std::get_if<op::Scatter>(&node.op)) return !is_dropped(scatter->target);
    return node.outputs.empty() || !is_cache(node.output());
  }

  Values copies_of(std::span<const Value> values) const {
    Values copies;
    for (const Value value : values) copies.push_back(copies_[value.id()]);
    return copies;
  }

  /// Empty if the node is dropped.
  Values copy(const Node& node) {
    if (!node.outputs.empty() &&
        std::ranges::any_of(node.inputs, [&](Value input) { return shares_positions_.contains(input); })) {
      shares_positions_.insert(node.output());
    }
    if (std::holds_alternative<op::CachedAttention>(node.op)) return with_new_caches(node);
    if (!can_copy(node)) {
      if (std::holds_alternative<op::Reindex>(node.op)) return looking_up_by_held(node.output());
      return std::holds_alternative<op::Attention>(node.op) ? as_cached(node) : Values();
    }
    if (const auto* iota = std::get_if<op::Iota>(&node.op); iota != nullptr && is_dropped({&iota->value, 1})) {
      const Value counted = counting_from_held(node.output(), iota->value);
      return counted ? Values{builder_.cast(counted, node.output().element())} : Values();
    }
    if (const Value count = node.outputs.size() == 1 ? as_count(node.output()) : Value()) return {count};
    Values copies = builder_.copy(node, copies_of(node.inputs));
    if (const auto* input = std::get_if<op::Input>(&node.op); input != nullptr && input->name == held_input)
      held_ = copies[0];
    return copies;
  }

  /// The sum of a mask `position < end` along its last axis, which would cost by the capacity.
  Value as_count(Value sum) {
    const auto* reduce = sum.as<op::Reduce>();
    if (reduce == nullptr || reduce->reduction != Reduction::sum || reduce->axes != Axes{sum.rank() - 1}) return {};
    const Value mask = sum.input(0).is(Function::cast) ? sum.input(0).input(0) : Value();
    if (!mask || !mask.is(Function::less) || mask.input(0).element() != DataType::int64) return {};
    const auto* positions = mask.input(0).as<op::Iota>();
    const passes::ElementRef end = passes::ElementRef::of(mask).argument(1);
    if (positions == nullptr || positions->value != identity_position(mask.shape()).back() ||
        end.varies_along(sum.rank() - 1))
      return {};
    const Value ends = builder_.reindex(copies_[end.value.id()], sum.shape(), {end.position});
    const Value within = builder_.map(Function::min, {ends, builder_.iota(ends.type(), mask.shape().back())});
    return builder_.cast(builder_.map(Function::relu, {within}), sum.element());
  }

  /// `value` over the shape of `old`, if it adds a multiple of the past's length. That is read from the first sequence.
  Value counting_from_held(Value old, const Expr& value) {
    const auto with_past = [&](int64_t length) {
      return substitute(value, [&](const Atom& atom) {
        return atom.kind == Atom::Kind::size && atom.id == past_.as_atom()->id ? std::optional<Expr>(length)
                                                                               : std::nullopt;
      });
    };
    if (!step_.caches_grow) return {};
    const Expr start = with_past(0), factor = with_past(1) - start;
    if (value != start + factor * past_ || is_dropped({&start, 1})) return {};
    shares_positions_.insert(old);
    const Type type = {DataType::int64, old.shape()};
    const Value held = builder_.reindex(held_, type.shape, {{0}});
    const Value added = factor == 1 ? held : builder_.map(Function::mul, {held, builder_.iota(type, factor)});
    return builder_.map(Function::add, {builder_.iota(type, start), added});
  }

  /// A Reindex that starts at the past's length, as a slice of a table of positions does, becomes a Gather.
  Values looking_up_by_held(Value old) {
    const auto& [from, guards, fill] = *old.as<op::Reindex>();
    const Value table = copies_[old.input(0).id()];
    if (!table || !guards.empty() || is_dropped(old.shape())) return {};
    Position source = from;
    Values subscripts;
    for (size_t axis = 0; axis < source.size(); ++axis) {
      if (!is_dropped({&source[axis], 1})) continue;
      if (!subscripts.emplace_back(counting_from_held(old, source[axis]))) return {};
      source[axis] = Expr::datum(static_cast<int>(subscripts.size()) - 1, table.shape()[axis]);
    }
    return {builder_.gather(table, subscripts, source)};
  }

  Value new_cache(Value old, Value added, const Expr& capacity) {
    Type type = added.type();
    type.shape[2] = capacity;
    if (type.element == DataType::float32) type.element = half_.value_or(type.element);
    return builder_.input(old.as<op::Input>()->name, type);
  }

  Values with_new_caches(const Node& node) {
    using Cached = op::CachedAttention;
    Values inputs = copies_of(node.inputs);
    for (const int operand : {Cached::key_cache, Cached::value_cache}) {
      // The importer states the size of a head anew, where the model leaves it open.
      const Value given = node.inputs[operand], cache = passes::before_movement(given);
      const bool is_whole = given == cache || given.as<op::Reindex>()->source == identity_position(given.shape());
      if (!is_cache(cache) || !is_whole || !inputs[Cached::keys] || !claimed_.insert(cache.id()).second) return {};
      inputs[operand] = new_cache(cache, inputs[Cached::keys], given.shape()[2]);
    }
    if (std::ranges::count(inputs, Value()) > 0) return {};
    const Values results = builder_.copy(node, inputs);
    for (const int slot : {1, 2}) updated_[node.output(slot).id()] = results[slot];
    return results;
  }

  /// An Attention to the Concats of a past and new keys and values.
  Values as_cached(const Node& node) {
    const Value q = node.inputs[0], k = node.inputs[1], v = node.inputs[2];
    const auto appends = [&](Value all) {
      const auto* concat = all.as<op::Concat>();
      return concat != nullptr && concat->axis == 2 && all.node().inputs.size() == 2 && is_cache(all.input(0)) &&
             copies_[all.input(1).id()] && all.input(1).shape()[2] == q.shape()[2] &&
             claimed_.insert(all.input(0).id()).second;
    };
    constexpr int64_t largest_head = 512;
    if (!step_.caches_grow || !copies_[q.id()] || k.shape() != v.shape() || q.shape()[0] != held_.shape()[0] ||
        !static_shape({q.shape()[1], k.shape()[1]}) || q.shape()[3].constant().value_or(INT64_MAX) > largest_head ||
        !appends(k) || !appends(v)) {
      return {};
    }
    const std::optional<Mask> mask = mask_of(node);
    if (!mask) return {};
    Values inputs = copies_of(std::vector{q, k.input(1), v.input(1)});
    for (const Value all : {k, v}) inputs.push_back(new_cache(all.input(0), inputs[1], step_.capacity));
    inputs.insert(inputs.end(),
                  {held_, builder_.map(Function::add, {held_, builder_.iota(held_.type(), q.shape()[2])})});
    if (mask->bias) inputs.push_back(mask->bias);
    const Values results = builder_.cached_attention(
        inputs,
        {.scale = std::get<op::Attention>(node.op).scale, .window = mask->window, .has_bias = bool(mask->bias)});
    updated_[k.id()] = results[1];
    updated_[v.id()] = results[2];
    return {builder_.transpose(results[0], {0, 2, 1, 3})};
  }

  /// Layers share their masks, so each is evaluated once.
  std::optional<Mask> mask_of(const Node& node) {
    for (const auto& [earlier, mask] : masks_) {
      const auto biases = [](const Node& attention) { return std::span(attention.inputs).subspan(3); };
      if (earlier->op == node.op && std::ranges::equal(biases(*earlier), biases(node))) return mask;
    }
    return masks_.emplace_back(&node, find_mask(node)).second;
  }

  std::optional<Mask> find_mask(const Node& node) {
    if (const auto window = find_causal_window(graph_, node, past_, step_.capacity)) return Mask{*window};
    const std::optional<Tensor> table = find_relative_bias(graph_, node, past_, step_.capacity);
    if (!table) return std::nullopt;
    const Type scores = {DataType::int64, {held_.shape()[0], table->shape()[0], 1, step_.capacity}};
    const Position at = identity_position(scores.shape);
    const Value distance =
        builder_.map(Function::sub, {builder_.reindex(held_, scores.shape, {{at[0]}}), builder_.iota(scores, at[3])});
    return Mask{.bias = builder_.gather(builder_.constant(*table), {builder_.map(Function::relu, {distance})},
                                        {at[1], Expr::datum(0, step_.capacity)})};
  }

  const Graph& graph_;
  const StepModel& step_;
  std::optional<DataType> half_;
  Builder builder_;
  Values copies_;
  passes::ValueSet shares_positions_;
  std::map<int, Value> updated_;  // The new form of each updated cache, by the id of the old.
  std::set<int> claimed_;         // The old caches that have a new form.
  std::set<int> dropped_sizes_;
  std::vector<std::pair<const Node*, std::optional<Mask>>> masks_;
  Expr past_;
  Value held_;
};

}  // namespace

std::optional<InPlaceStep> update_caches_in_place(const Graph& graph, const StepModel& step,
                                                  std::optional<DataType> half) {
  return CacheRewriter(graph, step, half).run();
}

}  // namespace ingot::generation
