#include "calibrate/budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "precision/options.h"

namespace ingot::calibration {
namespace {

/// Tuned kernels add in another order than the untuned ones that are tried here, which moves the error a little.
constexpr double usable_budget = 0.97;
/// Ranking takes one run per layer and sample, and need only be approximate.
constexpr size_t most_ranking_samples = 4;

struct Outcome {
  double error = 0;
  double ms = 0;
};

}  // namespace

std::vector<std::string> spend_budget(const ProbeSetup& setup, std::span<const ReferenceRun> references,
                                      std::string_view inputs) {
  const Reporter& reporter = setup.reporter;
  const double bound = *setup.options.max_error;
  std::vector<RankedNode> ranked;
  const auto holds = [&](const Outcome& outcome) { return outcome.error <= usable_budget * bound; };
  const auto try_keeping = [&](size_t count) {
    reporter.progress("checking the error", 0, 0);
    ProbeEngine probe(keeping(setup, std::span(ranked).first(count)));
    const Outcome outcome = {error_of(probe, references, Counted::all_outputs), probe.time_ms(references[0].inputs)};
    reporter.verbose("with {} layers in higher precision, the error is {:.3g}", count, outcome.error);
    return outcome;
  };

  const Outcome before = try_keeping(0);
  if (holds(before)) {
    reporter.info("the error is {:.3g} on {} {}, within {:g}", before.error, references.size(), inputs, bound);
    return setup.options.float_layers;
  }
  ranked = rank_nodes(setup, references.first(std::min(references.size(), most_ranking_samples)), Counted::all_outputs);
  size_t too_few = 0;
  size_t enough = ranked.size();
  std::optional<Outcome> after;
  while (enough - too_few > 1) {
    const size_t count = (too_few + enough) / 2;
    const Outcome outcome = try_keeping(count);
    (holds(outcome) ? enough : too_few) = count;
    if (holds(outcome)) after = outcome;
  }
  if (!after) after = try_keeping(enough);
  if (!holds(*after)) {
    fail(Code::invalid_argument, Remedy{"allow a larger error, or build in fp32"},
         "the error is {:.3g} even with no layer {}, and the bound is {:g}", after->error,
         passes::is_quantized(setup.options.precision) ? "quantised" : "in 16 bits", bound);
  }

  const std::span<const RankedNode> kept = std::span(ranked).first(enough);
  reporter.info(
      "{} of {} layers stay in higher precision, which takes the error on {} {} from {:.3g} to {:.3g}, within {:g}",
      kept.size(), ranked.size(), references.size(), inputs, before.error, after->error, bound);
  for (const RankedNode& node : kept)
    reporter.info("  {}: alone, it makes an error of {:.3g}", quote(node.name), node.error);
  reporter.info("the cost in time is {:+.0f}%: a sample takes {:.3g} ms rather than {:.3g} ms, before tuning",
                100 * (after->ms / before.ms - 1), after->ms, before.ms);
  return keeping(setup, kept).options.float_layers;
}

}  // namespace ingot::calibration
