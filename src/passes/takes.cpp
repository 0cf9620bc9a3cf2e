#include "passes/takes.h"

#include <algorithm>
#include <ranges>

#include "base/data_type.h"
#include "base/text.h"
#include "graph/inspect.h"
#include "passes/edit.h"
#include "passes/measured_ranges.h"
#include "rehearsal/allowance.h"

namespace ingot::passes {
namespace {

constexpr Noise fractions = {0, 1};
constexpr Noise hush = {0, 1e-7};

/// Noise up to all that an input reaches.
struct Loudness {
  std::string_view name;
  double lowest_share;
  Signs signs;
  bool is_even;  ///< So that a few rows show all.
};
constexpr Loudness bright = {"noise", 0, Signs::kept, false};
/// A trained ResNet responds five times as much to a bright sky as to noise.
constexpr Loudness flat = {"a flat field", 1, Signs::kept, true};
constexpr Loudness tones = {"matched tones", 1, Signs::random, true};
constexpr Loudness for_floats[] = {{"signed noise", 1, Signs::random, false},
                                   {"a negative field", 1, Signs::all, true}};
constexpr Loudness for_signals[] = {{"a checkerboard", 1, Signs::checkered, true},
                                    {"a red field", 1, Signs::but_red, true},
                                    {"a green field", 1, Signs::but_green, true},
                                    {"a blue field", 1, Signs::but_blue, true}};

/// Real data has structure, on which a trained model responds far more than on noise of the same size.
constexpr double quiet_headroom = 8;
constexpr double loud_headroom = 4;
/// Samples and matched tones have that structure.
constexpr double slight_headroom = 1.5;
/// More inputs than this are alike as a rule, as in a cache.
constexpr size_t most_unlike_inputs = 4;
constexpr int64_t long_sequence = 1 << 15;
constexpr int64_t large_side = 1 << 10;
/// Enough to show what long sums, silence or an even field do.
constexpr int64_t few_rows = 16;

bool has_long_window(const Node* node) {
  constexpr int64_t most_channels = 4;
  constexpr int64_t fewest_taps = 64;
  if (!std::holds_alternative<op::Conv>(node->op)) return false;
  const Dims& weights = node->inputs[1].shape();
  const Expr taps = product(std::span(weights).subspan(1, weights.size() - 2));
  return proves_at_most(weights.back(), most_channels) && proves_at_most(fewest_taps, taps);
}

/// With each size of an input at its bound. One without a bound gets a large value, unless it is a batch.
Sizes largest_sizes(const Graph& graph, Sizes sizes) {
  for (const Value input : graph.inputs()) {
    const auto open_axes = std::ranges::count_if(input.shape() | std::views::drop(1), std::not_fn(&Expr::is_constant));
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Atom* size = input.shape()[axis].as_atom();
      if (size == nullptr || (axis == 0 && size->range.max >= any_size.max)) continue;
      const int64_t large =
          std::max({open_axes > 1 ? large_side : long_sequence, size->range.min, sizes.find(size->id).value_or(0)});
      sizes.set(size->id, size->range.max < any_size.max ? size->range.max : large);
    }
  }
  return sizes;
}

}  // namespace

std::set<const Node*> filters_in(const Graph& graph) {
  std::set<const Node*> filters;
  ValueSet filtered(graph);
  for (const Node& node : graph.nodes()) {
    for (const Graph* subgraph : subgraphs_of(node.op)) {
      std::ranges::copy_if(filters_in(*subgraph), std::inserter(filters, filters.end()), has_long_window);
    }
    const auto is_filtered = [&](Value input) { return filtered.contains(input); };
    if (is_heavy(node) || !subgraphs_of(node.op).empty() || std::ranges::any_of(node.inputs, is_filtered)) {
      for (int slot = 0; slot < node.outputs.size(); ++slot) filtered.insert(node.output(slot));
    }
    const std::optional<Product> layer = node.outputs.empty() ? std::nullopt : Product::of(node.output());
    if (!layer || !layer->has_stored_floats() || (!layer->conv() && layer->weights.rank() != 2)) continue;
    if (!is_filtered(layer->x) || has_long_window(&node)) filters.insert(&node);
  }
  return filters;
}

ValueSet quantities_in(const Graph& graph) {
  return values_feeding(graph, [](const Node& node, int input) {
    return !is_float(node.inputs[input].element()) && !node.outputs.empty() && node.output().is(Function::cast) &&
           is_float(node.outputs[0].element);
  });
}

std::vector<Take> plan_takes(const Graph& graph, const Options& options) {
  const Sizes& typical = options.typical_sizes;
  const Values& inputs = graph.inputs();
  const auto all = [&](const Noise& noise) { return std::vector(inputs.size(), noise); };
  const ValueSet quantities = quantities_in(graph);
  std::vector<size_t> floats;
  std::vector<size_t> sizable;
  for (size_t at = 0; at < inputs.size(); ++at) {
    if (is_float(inputs[at].element())) floats.push_back(at);
    if (is_float(inputs[at].element()) || quantities.contains(inputs[at])) sizable.push_back(at);
  }

  std::vector<Take> takes = {{"standardised inputs", all(standardized), quiet_headroom, typical}};
  if (!floats.empty()) takes.push_back({"inputs from 0 to 1", all(fractions), quiet_headroom, typical});
  if (const Sizes largest = largest_sizes(graph, typical); largest != typical) {
    takes.push_back({"the largest shapes", all(standardized), quiet_headroom, largest, few_rows});
  }
  if (sizable.empty()) return takes;
  takes.push_back(
      {.name = "near silence", .inputs = all(hush), .sizes = typical, .most_rows = few_rows, .is_silent = true});

  const std::vector<Estimate> reaches = estimate_inputs(graph, options);
  const int64_t even_rows = std::max(few_rows, rehearsal::affordable_rows(graph, typical) / 8);
  const auto is_guess = [&](size_t at) { return !is_measured(inputs[at], options); };
  const auto add_loud = [&](const Loudness& how, std::span<const size_t> loud, const std::string& where = "") {
    Take take = {.inputs = all(fractions), .sizes = typical, .guesses_loudness = std::ranges::any_of(loud, is_guess)};
    for (const size_t at : loud) {
      take.inputs[at] = {reaches[at].magnitude * how.lowest_share, reaches[at].magnitude, how.signs, true};
    }
    const std::string size =
        take.guesses_loudness ? fmt::format("of {}", ordinary_magnitude) : "louder than the samples";
    take.name = fmt::format("{} {}{}", how.name, size, where);
    take.headroom = take.guesses_loudness ? loud_headroom : slight_headroom;
    if (how.is_even) take.most_rows = even_rows;
    take.watches_underflow = !how.is_even;
    takes.push_back(std::move(take));
  };
  add_loud(bright, sizable);
  add_loud(flat, sizable);
  if (!filters_in(graph).empty()) {
    add_loud(tones, sizable);
    takes.back().matches_filters = true;
    takes.back().headroom = slight_headroom;
  }
  if (floats.empty()) return takes;
  for (const Loudness& how : for_floats) add_loud(how, sizable);
  if (std::ranges::any_of(floats, [&](size_t at) { return inputs[at].rank() > 2; })) {
    for (const Loudness& how : for_signals) add_loud(how, sizable);
  }
  if (floats.size() < 2 || floats.size() > most_unlike_inputs) return takes;
  for (const size_t& at : floats) {
    add_loud(bright, {&at, 1}, fmt::format(" in {} alone", quote(inputs[at].as<op::Input>()->name)));
  }
  return takes;
}

}  // namespace ingot::passes
