#include "calibrate/half_error.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/data_type.h"
#include "base/text.h"
#include "calibrate/observer.h"
#include "engine/random_inputs.h"

namespace ingot::calibration {
namespace {

/// A typical fp16 error is a tenth of this; a trained CNN on noise reaches about half.
constexpr double large_error = 0.02;
/// An error this large suggests a loss of range, not just of precision.
constexpr double range_error = 0.1;
/// A change is taken if it divides the error by this much.
constexpr double clear_gain = 2;
constexpr int most_searches = 4;

std::map<std::string, ShapeRange> smallest_batches(const Plan& plan) {
  Sizes sizes = plan.options.typical_sizes;
  for (const int input : plan.main.inputs) {
    const Dims& shape = plan.main.buffers[input].type.shape;
    const Atom* batch = shape.size() < 2 ? nullptr : shape[0].as_atom();
    if (batch != nullptr) sizes.set(batch->id, std::max<int64_t>(batch->range.min, 1));
  }
  std::map<std::string, ShapeRange> shapes;
  for (const int input : plan.main.inputs) {
    const Buffer& buffer = plan.main.buffers[input];
    shapes[buffer.name] = ShapeRange::fixed(evaluate(buffer.type.shape, sizes));
  }
  return shapes;
}

bool has_nan(const Tensor& tensor) {
  for (int64_t position = 0; is_float(tensor.type()) && position < tensor.element_count(); ++position) {
    if (std::isnan(element_at(tensor, position).real())) return true;
  }
  return false;
}

/// The nodes that overflow; or else the worst few, if they cause three quarters of the error.
std::span<const RankedNode> culprits_among(std::span<const RankedNode> ranked, double error) {
  const size_t overflowing = std::ranges::count(ranked, HUGE_VAL, &RankedNode::error);
  if (overflowing > 0) return ranked.first(overflowing);
  // Independent errors add in squares.
  double total = 0;
  for (const RankedNode& node : ranked) total += node.error * node.error;
  const size_t few = std::min(ranked.size(), std::max<size_t>(8, ranked.size() / 20));
  double rest = total;
  for (size_t count = 1; count <= few && total > 0; ++count) {
    rest -= ranked[count - 1].error * ranked[count - 1].error;
    if (rest <= std::min(total, error * error) / 16) return ranked.first(count);
  }
  return {};
}

class ErrorReducer {
 public:
  ErrorReducer(ProbeSetup& setup, ProbeEngine candidate, std::span<const ReferenceRun> references)
      : setup_(setup), references_(references), errors_(errors_of(candidate)) {}

  void run(std::string_view inputs) {
    if (errors_[worst()] > range_error && setup_.ranges.empty()) try_ranges();
    for (int search = 0; search < most_searches && errors_[worst()] > large_error && try_culprits(); ++search) {
    }
    const double error = errors_[worst()];
    const std::string finding =
        fmt::format("the error of fp16 against FP32 is {:.2g}, on {} {}", error, references_.size(), inputs);
    if (error <= large_error) {
      setup_.reporter.info("{}", finding);
    } else {
      setup_.reporter.warning("{}. It is spread over many layers; --max-error keeps as many in FP32 as it takes",
                              finding);
    }
  }

 private:
  size_t worst() const { return std::ranges::max_element(errors_) - errors_.begin(); }

  std::vector<double> errors_of(ProbeEngine& probe) const {
    std::vector<double> errors;
    for (const ReferenceRun& reference : references_) {
      setup_.reporter.progress("checking the error", std::ssize(errors), std::ssize(references_));
      errors.push_back(error_of(probe, {&reference, 1}, Counted::floats_first));
    }
    return errors;
  }

  /// While the error is infinite, accept any change: one overflow may hide the next.
  bool adopt_if_better(const ProbeSetup& changed) {
    ProbeEngine probe(changed);
    std::vector<double> errors = errors_of(probe);
    if (clear_gain * errors[worst()] > errors_[worst()]) return false;
    setup_.options = changed.options;
    setup_.ranges = changed.ranges;
    errors_ = std::move(errors);
    return true;
  }

  void try_ranges() {
    RangeObserver observer(setup_);
    for (const ReferenceRun& reference : references_) observer.observe(reference.inputs);
    ProbeSetup changed = setup_;
    changed.ranges = observer.ranges(CalibrationMethod::min_max);
    adopt_if_better(changed);
  }

  bool try_culprits() {
    const std::vector<RankedNode> ranked = rank_nodes(setup_, references_.subspan(worst(), 1), Counted::floats_first);
    const std::span<const RankedNode> sensitive_nodes = culprits_among(ranked, errors_[worst()]);
    if (sensitive_nodes.empty() || !adopt_if_better(keeping(setup_, sensitive_nodes))) return false;
    for (const RankedNode& node : sensitive_nodes) {
      const std::string harm = std::isinf(node.error) ? "it overflows, or makes a NaN"
                                                      : fmt::format("alone, it makes an error of {:.2g}", node.error);
      setup_.reporter.info("{} stays in FP32: {}", quote(node.name), harm);
    }
    return true;
  }

  ProbeSetup& setup_;
  std::span<const ReferenceRun> references_;
  std::vector<double> errors_;  // On each reference, with the options so far.
};

}  // namespace

std::vector<ReferenceRun> generate_references(const ProbeSetup& setup, const ProbeEngine& probe) {
  if (!probe.compiled().executable()) fail(Code::invalid_argument, "the graph depends on the values of its inputs");
  const auto shapes = smallest_batches(probe.compiled().executable()->plan());
  // The lowest ids are special tokens, on which a language model's values are often largest.
  const InputDistribution distributions[] = {
      {.floats = std::normal_distribution<double>()},
      {.floats = std::uniform_real_distribution<double>(), .has_padding = true, .seed = 2},
      {.floats = std::uniform_real_distribution<double>(0.75, 0.85), .index_limit = 8, .seed = 3},
      {.floats = [](std::mt19937_64&) { return 0.0; }, .index_limit = 1, .seed = 4}};
  ProbeEngine exact = ProbeEngine::exact(setup);
  std::vector<ReferenceRun> references;
  std::string refusal;
  for (const InputDistribution& distribution : distributions) {
    const Tensors inputs = complete_inputs(probe.compiled(), {}, shapes, distribution);
    try {
      const Tensors outputs = *exact.run(inputs);
      if (std::ranges::any_of(outputs | std::views::values, has_nan))
        fail(Code::invalid_argument, "they make NaNs in FP32");
      references.push_back({inputs, outputs});
    } catch (const Error& error) {
      if (error.code() != Code::invalid_argument) throw;
      refusal = error.cause();
    }
  }
  if (references.empty()) fail(Code::invalid_argument, "{}", refusal);
  set_least_norms(references);
  return references;
}

void reduce_half_error(ProbeSetup& setup, ProbeEngine candidate, std::span<const ReferenceRun> references,
                       std::string_view inputs) {
  ErrorReducer reducer(setup, std::move(candidate), references);
  reducer.run(inputs);
}

}  // namespace ingot::calibration
