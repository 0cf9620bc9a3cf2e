#include "calibration/budget.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/scalar.h"
#include "base/text.h"
#include "calibration/layers.h"
#include "reference/arithmetic.h"

namespace ingot::calibration {
namespace {

/// Tuned kernels add in another order than the untuned ones that are tried here, which moves the error a little.
constexpr double usable_budget = 0.97;
/// Ranking layers takes a run a layer and a sample, and needs no precision.
constexpr size_t most_ranking_samples = 4;

struct RankedLayer {
  std::string name;
  double error = 0;  ///< With this layer alone quantised.
};

struct Outcome {
  double error = 0;
  double ms = 0;
};

class RelativeError {
 public:
  void add(const Scalar& exact, const Scalar& rounded, double unit) {
    if (rounded != exact) error_ += std::pow((rounded.real() - exact.real()) / unit, 2);
    if (std::isfinite(exact.real())) size_ += std::pow(exact.real() / unit, 2);
  }

  double value() const {
    const double ratio = error_ == 0 ? 0 : std::sqrt(error_ / size_);
    return std::isnan(ratio) ? HUGE_VAL : ratio;
  }

 private:
  double error_ = 0;
  double size_ = 0;
};

/// What looks like a mask may be one, and would then drown the rest, or may be a result. The bound holds either way.
struct OutputError {
  RelativeError plain;
  RelativeError without_masks;

  void add(const Scalar& exact, const Scalar& rounded) {
    plain.add(exact, rounded, 1);
    without_masks.add(exact, rounded,
                      reference::is_mask(exact.real()) && std::isfinite(exact.real()) ? exact.real() : 1);
  }
};

class BudgetSearch {
 public:
  BudgetSearch(const onnx::Model& model, const BuildOptions& options, const Trial& exact,
               const std::vector<Sample>& samples, const TrialBuilder& build, const Reporter& reporter)
      : model_(model), options_(options), samples_(samples), build_(build), reporter_(reporter) {
    for (const Sample& sample : samples) wanted_.push_back(exact.run(sample));
  }

  std::vector<std::string> run() {
    const Outcome all = try_keeping(0);
    if (holds(all)) {
      reporter_.info("the error is {:.3g} on {} held-out samples, within {:g}", all.error, samples_.size(), bound());
      return {};
    }
    rank_layers();
    size_t too_few = 0;
    size_t enough = ranked_.size();
    std::optional<Outcome> best;
    while (enough - too_few > 1) {
      const size_t count = (too_few + enough) / 2;
      const Outcome outcome = try_keeping(count);
      (holds(outcome) ? enough : too_few) = count;
      if (holds(outcome)) best = outcome;
    }
    if (!best) best = try_keeping(enough);
    if (!holds(*best)) {
      fail(Code::invalid_argument, Remedy{"allow a larger error, or build in fp32"},
           "the error is {:.3g} even with no layer quantised, and the bound is {:g}", best->error, bound());
    }
    report(enough, all, *best);
    return most_sensitive(enough);
  }

 private:
  double bound() const { return *options_.max_error; }
  bool holds(const Outcome& outcome) const { return outcome.error <= usable_budget * bound(); }

  std::vector<std::string> most_sensitive(size_t count) const {
    std::vector<std::string> names;
    for (size_t k = 0; k < count; ++k) names.push_back(glob_for(ranked_[k].name));
    return names;
  }

  /// The largest relative L2 error of an output, over the first `count` samples together.
  double error_of(const Trial& trial, size_t count, const Sample& extra_inputs, const Progress& progress) const {
    std::map<std::string, OutputError> errors;
    for (size_t k = 0; k < count; ++k) {
      reporter_.progress(progress.phase, progress.done, progress.total);
      Sample inputs = samples_[k];
      inputs.insert(extra_inputs.begin(), extra_inputs.end());
      for (const auto& [name, got] : trial.run(inputs)) {
        const Tensor& want = wanted_[k].at(name);
        if (got.shape() != want.shape()) return HUGE_VAL;
        OutputError& error = errors[name];
        for (int64_t position = 0, end = want.element_count(); position < end; ++position) {
          error.add(element_at(want, position), element_at(got, position));
        }
      }
    }
    double largest = 0;
    for (const auto& [name, error] : errors)
      largest = std::max({largest, error.plain.value(), error.without_masks.value()});
    return largest;
  }

  Outcome try_keeping(size_t count) const {
    BuildOptions options = options_;
    std::ranges::move(most_sensitive(count), std::back_inserter(options.float_layers));
    const Trial trial = build_(model_, options, {});
    const Outcome outcome = {error_of(trial, samples_.size(), {}, {"checking the error"}), trial.time_ms(samples_[0])};
    reporter_.verbose("with {} layers in higher precision, the error is {:.3g}", count, outcome.error);
    return outcome;
  }

  void rank_layers() {
    const std::map<std::string, std::string> names = layer_names(model_);
    const Trial simulator =
        build_(model_, options_, [&](const Origin& origin) { ranked_.push_back({names.at(origin.nodes().front())}); });
    const char* switches_input = passes::Quantization::switches_input;
    const auto input = std::ranges::find(simulator.inputs, switches_input, &TensorInfo::name);
    for (int64_t layer = 0; layer < std::ssize(ranked_); ++layer) {
      Tensor switches(DataType::boolean, {input->shape[0].size});
      switches.data<bool>()[layer] = true;
      ranked_[layer].error = error_of(simulator, std::min(samples_.size(), most_ranking_samples),
                                      {{switches_input, switches}}, {"ranking layers", layer, std::ssize(ranked_)});
    }
    std::ranges::stable_sort(ranked_, std::greater(), &RankedLayer::error);
  }

  void report(size_t kept, const Outcome& before, const Outcome& after) const {
    reporter_.info(
        "{} of {} layers stay in higher precision, which takes the error on {} held-out samples from {:.3g} "
        "to {:.3g}, within {:g}",
        kept, ranked_.size(), samples_.size(), before.error, after.error, bound());
    for (size_t k = 0; k < kept; ++k) {
      reporter_.info("  {}: alone, it makes an error of {:.3g}", quote(ranked_[k].name), ranked_[k].error);
    }
    reporter_.info("the cost in time is {:+.0f}%: a sample takes {:.3g} ms rather than {:.3g} ms, before tuning",
                   100 * (after.ms / before.ms - 1), after.ms, before.ms);
  }

  const onnx::Model& model_;
  const BuildOptions& options_;
  const std::vector<Sample>& samples_;
  const TrialBuilder& build_;
  const Reporter& reporter_;
  std::vector<Sample> wanted_;
  std::vector<RankedLayer> ranked_;  // The most sensitive first.
};

}  // namespace

std::vector<std::string> spend_budget(const onnx::Model& model, const BuildOptions& options, const Trial& exact,
                                      const std::vector<Sample>& samples, const TrialBuilder& build,
                                      const Reporter& reporter) {
  return BudgetSearch(model, options, exact, samples, build, reporter).run();
}

}  // namespace ingot::calibration
