#include "passes/measured_ranges.h"

#include <algorithm>
#include <cfloat>

#include "passes/analysis.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

/// How many times larger than on the samples a value may get.
constexpr double sample_margin = 4;

/// The ranges for 8 bits do not count, since they may be clipped.
std::optional<Estimate> measured(const std::map<std::string, float>& ranges, const std::string& name,
                                 const Options& options) {
  const auto found = ranges.find(name);
  if (options.precision != Precision::fp16 || found == ranges.end() || found->second == 0) return std::nullopt;
  const double range = found->second;
  return Estimate{std::min<double>(range * sample_margin, FLT_MAX), Footing::input, std::min(range, 1.0)};
}

std::optional<Estimate> measured(Value input, const Options& options) {
  return measured(options.quantization.model_input_ranges, input.as<op::Input>()->name, options);
}

/// The multiplication that ends an attenuation has the origin, and so the range, of what it reads.
double restoring_factor(Value value) {
  const std::optional<WithNumber> scaled = as_scaled(value);
  const bool restores = scaled && std::ranges::equal(scaled->value.node().origin.nodes(), value.node().origin.nodes());
  return restores ? std::max(scaled->number, 1.0) : 1;
}

}  // namespace

bool is_measured(Value input, const Options& options) {
  return measured(input, options).has_value();
}

std::vector<Estimate> estimate_inputs(const Graph& graph, const Options& options) {
  std::vector<Estimate> estimates;
  for (const Value input : graph.inputs()) {
    estimates.push_back(measured(input, options).value_or(Estimate{ordinary_magnitude, Footing::input}));
  }
  return estimates;
}

void add_measured_misfits(const Graph& graph, const Options& options, Misfits& misfits) {
  const auto judge = [&](Value value, const std::optional<Estimate>& seen) {
    if (!seen || suits_float16(*seen) || value.element() != DataType::float32) return false;
    misfits.reasons.try_emplace(value, fmt::format("peaks at {:.2g} on the samples", seen->magnitude / sample_margin));
    misfits.swings[value].loudest = std::max(misfits.swings[value].loudest, seen->magnitude);
    return true;
  };
  const Quantization& known = options.quantization;
  const ValueSet constants = constant_values(graph);
  for (const Node& node : graph.nodes()) {
    const std::span<const std::string> labels = node.origin.nodes();
    if (node.outputs.size() != 1 || labels.empty() || constants.contains(node.output())) continue;
    const Value value = node.output();
    std::optional<Estimate> seen = measured(known.result_ranges, labels.back(), options);
    if (seen) seen = times(*seen, restoring_factor(value));
    const bool is_misfit = judge(value, seen);
    if (epilogue_in(node.op) == nullptr) continue;
    judge(node.inputs[0], measured(known.input_ranges, labels.front(), options));
    if (is_misfit) misfits.sums.insert(value);
    // The nodes that a layer took in stand for its sums, of which only an overflow does harm.
    for (const std::string& label : labels) {
      const std::optional<Estimate> partway = measured(known.result_ranges, label, options);
      if (partway && judge(value, Estimate{partway->magnitude})) misfits.sums.insert(value);
    }
  }
}

}  // namespace ingot::passes
