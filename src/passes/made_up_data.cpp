#include "passes/made_up_data.h"

#include <algorithm>
#include <ranges>

#include "base/data_type.h"
#include "base/scalar.h"
#include "base/text.h"
#include "passes/measured_ranges.h"
#include "rehearsal/allowance.h"

namespace ingot::passes {
namespace {

constexpr Noise standardized = {-3.5, 3.5};
constexpr Noise fractions = {0, 1};
constexpr Noise hush = {0, 1e-7};

/// Noise up to all that an input reaches.
struct Loudness {
  std::string_view name;
  double lowest_share;
  Signs signs;
  bool is_even;  ///< So that a few rows show all.
};
constexpr double nearly_all = 31.0 / 32;
constexpr Loudness bright = {"noise", 0, Signs::kept, false};
/// A trained ResNet responds five times as much to a bright sky as to noise.
constexpr Loudness flat = {"a flat field", nearly_all, Signs::kept, true};
constexpr Loudness for_floats[] = {{"signed noise", nearly_all, Signs::random, false},
                                   {"a negative field", nearly_all, Signs::all, true}};
constexpr Loudness for_signals[] = {{"a checkerboard", nearly_all, Signs::checkered, true},
                                    {"a red field", nearly_all, Signs::but_red, true},
                                    {"a green field", nearly_all, Signs::but_green, true},
                                    {"a blue field", nearly_all, Signs::but_blue, true}};

/// Real data has structure, on which a trained model responds far more than on noise of the same size.
constexpr double quiet_headroom = 8;
constexpr double loud_headroom = 4;
/// Samples have that structure, and a margin of their own.
constexpr double sampled_headroom = 1.5;
/// More inputs than this are alike as a rule, as in a cache.
constexpr size_t most_unlike_inputs = 4;
constexpr int64_t long_sequence = 1 << 15;
constexpr int64_t large_side = 1 << 10;
/// Enough to show what long sums, silence or an even field do.
constexpr int64_t few_rows = 16;
/// About the size of a vocabulary. A rehearsal wraps subscripts around their axis.
constexpr uint64_t made_up_subscripts = 1 << 15;

ValueSet subscripts_in(const Graph& graph) {
  return values_feeding(graph, [](const Node& node, int input) {
    return (std::holds_alternative<op::Gather>(node.op) && input >= 1) ||
           (std::holds_alternative<op::Scatter>(node.op) && input >= 2);
  });
}

/// The values of which floats are made, such as a time step or pixels.
ValueSet quantities_in(const Graph& graph) {
  return values_feeding(graph, [](const Node& node, int input) {
    return !is_float(node.inputs[input].element()) && !node.outputs.empty() && node.output().is(Function::cast) &&
           is_float(node.outputs[0].element);
  });
}

/// Negative for a batch of vectors.
int channel_axis_of(Value input) {
  if (input.rank() < 3) return -1;
  const bool has_colours_last = proves_at_most(input.shape().back(), 4) && !proves_at_most(input.shape()[1], 4);
  return has_colours_last ? input.rank() - 1 : 1;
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
    take.name = fmt::format("{} {}{}", how.name, take.guesses_loudness ? "of 1,024" : "louder than the samples", where);
    take.headroom = take.guesses_loudness ? loud_headroom : sampled_headroom;
    if (how.is_even) take.most_rows = even_rows;
    take.watches_underflow = !how.is_even;
    takes.push_back(std::move(take));
  };
  add_loud(bright, sizable);
  add_loud(flat, sizable);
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

MadeUpData::MadeUpData(const Graph& graph, const Take& take)
    : graph_(graph), take_(take), subscripts_(subscripts_in(graph)), quantities_(quantities_in(graph)) {}

Tensor MadeUpData::make(Value value, const Shape& shape) {
  const DataType type = value.element();
  Tensor tensor(type, shape);
  if (is_coded(type)) return tensor;
  const size_t place = std::ranges::find(graph_.inputs(), value) - graph_.inputs().begin();
  const bool is_input = place < take_.inputs.size();
  const Noise& noise = is_input ? take_.inputs[place] : standardized;
  const int channel_axis = channel_axis_of(value);
  const auto next = [&](int64_t at) -> Scalar {
    if (is_float(type)) return is_negated(noise.signs, shape, channel_axis, at) ? -draw(noise) : draw(noise);
    if (is_input && take_.is_silent && quantities_.contains(value)) return 0;
    if (type == DataType::boolean) return random_() % 2;
    if (size_of(type) <= 2) return Scalar(random_()).as(type);  // Pixels and sound use their whole range.
    if (is_input && subscripts_.contains(value)) return random_() % made_up_subscripts;
    if (noise.is_loud) return draw(noise);
    return 1;  // It suits masks, lengths and the like.
  };
  for (int64_t at = 0, count = tensor.element_count(); at < count; ++at) set_element(tensor, at, next(at));
  return tensor;
}

bool MadeUpData::is_negated(Signs signs, const Shape& shape, int channel_axis, int64_t at) {
  if (signs == Signs::kept || signs == Signs::all) return signs == Signs::all;
  if (signs == Signs::random) return random_() % 2 == 1;
  int64_t channel = 0;
  int64_t steps = 0;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    (axis == channel_axis ? channel : steps) += at % shape[axis];
    at /= shape[axis];
  }
  if (signs == Signs::checkered) return steps % 2 == 1;
  return channel % 3 != static_cast<int>(signs) - static_cast<int>(Signs::but_red);
}

/// The standard library's distributions differ between its makers.
double MadeUpData::draw(const Noise& noise) {
  const int draws = noise.lowest < 0 ? 4 : 1;
  double sum = 0;
  for (int done = 0; done < draws; ++done) sum += static_cast<double>(random_() >> 11) * 0x1p-53;
  return noise.lowest + (noise.highest - noise.lowest) * sum / draws;
}

}  // namespace ingot::passes
