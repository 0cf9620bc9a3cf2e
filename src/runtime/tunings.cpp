#include "runtime/tunings.h"

#include <algorithm>
#include <cmath>

#include "plan/operand_elements.h"

namespace ingot {
namespace {

class NearestTuning final : public Routine {
 public:
  explicit NearestTuning(const Step& step) : elements_(operand_elements(step)) {}

  void add(const Sizes& sizes, std::shared_ptr<const Routine> routine) {
    tunings_.push_back({level_at(sizes), std::move(routine)});
  }

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    const double level = level_at(sizes);
    const auto distance = [&](const Loaded& tuning) { return std::abs(tuning.level - level); };
    return std::ranges::min_element(tunings_, {}, distance)->routine->prepare(queue, sizes);
  }

 private:
  struct Loaded {
    double level;
    std::shared_ptr<const Routine> routine;
  };

  double level_at(const Sizes& sizes) const { return std::log1p(evaluate(elements_, sizes)); }

  Expr elements_;
  std::vector<Loaded> tunings_;
};

}  // namespace

std::unique_ptr<Routine> load_tunings(const Step& step, const StepOptions& options, const LoadStep& load) {
  std::unique_ptr<Routine> own = load(step, options);
  if (step.other_tunings.empty()) return own;
  const std::shared_ptr<const Routine> typical = std::move(own);
  auto nearest = std::make_unique<NearestTuning>(step);
  nearest->add(options.typical_sizes, typical);

  Step other = step;
  StepOptions other_options = options;
  for (const Tuning& tuning : step.other_tunings) {
    other.tactic = tuning.tactic;
    other.code = tuning.code;
    other_options.typical_sizes = tuning.sizes;
    // A library's settings hold only at the sizes that they were chosen for.
    const bool is_same =
        tuning.tactic == step.tactic && tuning.tactic.settings.empty() && tuning.code.text() == step.code.text();
    nearest->add(tuning.sizes, is_same ? typical : load(other, other_options));
  }
  return nearest;
}

}  // namespace ingot
