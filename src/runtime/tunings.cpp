#include "runtime/tunings.h"

#include <algorithm>
#include <cmath>

#include "plan/operand_elements.h"

namespace ingot {
namespace {

/// Tells which of a step's tunings a run takes: 0 for the typical one, and then its `other_tunings`.
class TuningSelector {
 public:
  TuningSelector(const Step& step, const StepOptions& options) : elements_(operand_elements(step)) {
    levels_.push_back(level_at(options.typical_sizes));
    for (const Tuning& tuning : step.other_tunings) levels_.push_back(level_at(tuning.sizes));
  }

  size_t nearest(const Sizes& sizes) const {
    const auto distance = [wanted = level_at(sizes)](double level) { return std::abs(level - wanted); };
    return std::ranges::min_element(levels_, {}, distance) - levels_.begin();
  }

 private:
  double level_at(const Sizes& sizes) const { return std::log1p(evaluate(elements_, sizes)); }

  Expr elements_;
  std::vector<double> levels_;
};

class NearestTuning final : public Routine {
 public:
  NearestTuning(TuningSelector selector, std::vector<std::shared_ptr<const Routine>> routines)
      : selector_(std::move(selector)), routines_(std::move(routines)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return routines_[selector_.nearest(sizes)]->prepare(queue, sizes);
  }

 private:
  TuningSelector selector_;
  std::vector<std::shared_ptr<const Routine>> routines_;
};

}  // namespace

const Tactic& tactic_at(const Step& step, const StepOptions& options, const Sizes& sizes) {
  const size_t tuning = step.other_tunings.empty() ? 0 : TuningSelector(step, options).nearest(sizes);
  return tuning == 0 ? step.tactic : step.other_tunings[tuning - 1].tactic;
}

std::unique_ptr<Routine> load_tunings(const Step& step, const StepOptions& options, const LoadStep& load) {
  std::unique_ptr<Routine> own = load(step, options);
  if (step.other_tunings.empty()) return own;
  std::vector<std::shared_ptr<const Routine>> routines = {std::move(own)};

  Step other = step;
  StepOptions other_options = options;
  for (const Tuning& tuning : step.other_tunings) {
    other.tactic = tuning.tactic;
    other.code = tuning.code;
    other_options.typical_sizes = tuning.sizes;
    // A library's settings hold only at the sizes that they were chosen for.
    const bool is_same =
        tuning.tactic == step.tactic && tuning.tactic.settings.empty() && tuning.code.text() == step.code.text();
    routines.push_back(is_same ? routines[0] : load(other, other_options));
  }
  return std::make_unique<NearestTuning>(TuningSelector(step, options), std::move(routines));
}

}  // namespace ingot
