#include <algorithm>
#include <cmath>

#include "passes/magnitudes.h"
#include "passes/match.h"

// The estimates of what goes into and comes out of branches and loops.

namespace ingot::passes {
namespace {

/// A loop's body is estimated up to three times, so the work triples with each loop around it.
constexpr int most_loops_followed = 3;
/// How much faster than on the first trip a state may grow later, and still be taken to go on at that rate.
constexpr double most_acceleration = 1.0001;

/// A state that starts as zeros soon holds activations.
Estimate as_first_state(const Estimate& initial) {
  const bool is_placeholder = initial.footing == Footing::constant || initial.quiet_magnitude == 0;
  return {std::max(initial.magnitude, ordinary_magnitude), Footing::layer,
          is_placeholder ? 1 : initial.quiet_magnitude};
}

/// If each trip changes a state as the one from `first` to `second` did.
Estimate after_trips(const Estimate& first, const Estimate& second, double trips) {
  const double growth = std::max(second.magnitude / first.magnitude, 1.0);
  const double decay = std::min(second.quiet_magnitude / first.quiet_magnitude, 1.0);
  return {std::min(first.magnitude * std::pow(growth, trips), unbounded_magnitude), Footing::layer,
          std::max(first.quiet_magnitude * std::pow(decay, trips), 1 / unbounded_magnitude)};
}

}  // namespace

Magnitudes Magnitudes::inside(const Node& node, const Graph& subgraph) const {
  return Magnitudes(subgraph, subgraph_inputs_.at(&node), loops_ + (std::holds_alternative<op::Loop>(node.op) ? 1 : 0));
}

void Magnitudes::estimate_branches(const Node& node, const op::If& branches) {
  std::vector<Estimate>& arguments = subgraph_inputs_[&node];
  for (size_t k = 1; k < node.inputs.size(); ++k) arguments.push_back((*this)[node.inputs[k]]);
  const Magnitudes if_true = inside(node, *branches.then_branch);
  const Magnitudes if_false = inside(node, *branches.else_branch);
  for (int slot = 0; slot < node.outputs.size(); ++slot) {
    estimates_[node.output(slot).id()] = one_of(if_true[branches.then_branch->outputs()[slot].value],
                                                if_false[branches.else_branch->outputs()[slot].value]);
  }
}

void Magnitudes::estimate_loop(const Node& node, const op::Loop& loop) {
  constexpr int first_carried = 2;
  const double trips = std::clamp(uniform_number(node.inputs[0]).value_or(largest_position), 0.0, largest_position);
  std::vector<Estimate>& arguments = subgraph_inputs_[&node];
  for (const Value input : node.inputs) arguments.push_back((*this)[input]);
  arguments[0] = {trips, Footing::position};
  const std::span<Estimate> states = std::span(arguments).subspan(first_carried, loop.carried);
  const std::span<Estimate> results = std::span(estimates_).subspan(node.first_value_id, node.outputs.size());
  const auto run_body = [&] {
    const Magnitudes body = inside(node, *loop.body);
    for (size_t slot = 0; slot < results.size(); ++slot) results[slot] = body[loop.body->outputs()[1 + slot].value];
  };

  bool is_steady = loops_ < most_loops_followed;
  if (is_steady) {
    std::ranges::transform(states, states.begin(), as_first_state);
    run_body();
    std::vector<double> rates;
    for (size_t slot = 0; slot < states.size(); ++slot) {
      rates.push_back(std::max(results[slot].magnitude / states[slot].magnitude, 1.0));
      states[slot] = after_trips(states[slot], results[slot], trips);
    }
    run_body();
    for (size_t slot = 0; slot < states.size(); ++slot) {
      is_steady &= results[slot].magnitude <= states[slot].magnitude * rates[slot] * most_acceleration;
    }
  }
  if (!is_steady) {
    std::ranges::fill(states, Estimate{unbounded_magnitude});
    run_body();
  }
  std::ranges::copy(states, results.begin());
}

}  // namespace ingot::passes
