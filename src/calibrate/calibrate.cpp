#include "calibrate/calibrate.h"

#include <algorithm>

#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"
#include "calibrate/budget.h"
#include "calibrate/check_options.h"
#include "calibrate/half_error.h"
#include "calibrate/observer.h"
#include "calibrate/samples.h"
#include "engine_file/calibration_cache.h"
#include "import/operators.h"
#include "precision/amax.h"

namespace ingot::calibration {
namespace {

/// Of the samples that int8 and fp8 calibrate on, one in so many is held out for the bound on the error.
constexpr int64_t holding_period = 4;
/// How many samples are kept: for that bound, and for the checks that each build makes.
constexpr size_t most_for_bound = 32;
constexpr size_t most_for_checks = 8;

/// The ranges in the user's calibration cache, if one was given.
Ranges given_ranges(const onnx::Model& model, const BuildOptions& options) {
  const Calibration& calibration = options.calibration;
  const bool is_file = !calibration.path.empty() && !names_samples(calibration.path);
  if (!is_file && calibration.cache.empty()) return {};
  return at_place(is_file ? "file " + quote(calibration.path) : "", [&] {
    const std::string text = is_file ? std::string(read_file(calibration.path).text()) : calibration.cache;
    const Ranges ranges = read_cache(text);
    check_ranges(model, ranges);
    if (options.precision == Precision::fp16 && !is_unclipped(text)) {
      fail(Code::invalid_argument, Remedy{"give samples, or a cache made by min-max"},
           "fp16 needs each tensor's amax, and the cache's ranges may be clipped");
    }
    return as_stored(ranges);
  });
}

/// Runs `work` on the reader's last sample, and names that in an error.
auto on_sample(const SampleReader& reader, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    const std::string within = error.place().empty() ? "" : error.place() + ": ";
    throw Error(error.code(), within + error.cause(), reader.place(), error.remedy());
  }
}

bool holds_data(const Tensors& sample) {
  return sample.empty() ||
         std::ranges::any_of(sample, [](const auto& input) { return passes::amax_of(input.second) > 0; });
}

class Calibrator {
 public:
  explicit Calibrator(ProbeSetup setup) : setup_(std::move(setup)), stated_shapes_(setup_.options.shapes) {}

  Calibrated run() {
    const BuildOptions& options = setup_.options;
    setup_.ranges = given_ranges(setup_.model, options);
    if (has_samples(options.calibration)) {
      use_samples();
    } else if (!quantizes()) {
      use_generated_inputs();
    } else if (options.max_error) {
      refuse_bound();
    }
    setup_.options.shapes = stated_shapes_;
    return {options, setup_.ranges};
  }

 private:
  bool quantizes() const { return passes::is_quantized(setup_.options.precision); }

  [[noreturn]] static void refuse_bound() {
    fail(Code::invalid_argument, Remedy{"give a folder of at least two samples"},
         "a bound on the error needs samples that calibration does not use");
  }

  void use_samples() {
    BuildOptions& options = setup_.options;
    std::vector<Tensors> kept;
    if (setup_.ranges.empty() && options.precision != Precision::bf16) {
      kept = measure_ranges();
    } else if (options.max_error || !quantizes()) {
      kept = first_samples();
    }
    if (options.max_error) {
      if (kept.empty()) refuse_bound();
      options.float_layers = spend_budget(setup_, references_for(kept), quantizes() ? "held-out samples" : "samples");
    } else if (!quantizes()) {
      ProbeEngine candidate(setup_);
      // Layers cannot be ranked in a model that is specialised on input values.
      if (candidate.compiled().executable()) {
        reduce_half_error(setup_, std::move(candidate), references_for(kept), "samples");
      }
    }
  }

  /// A model may refuse generated inputs. That fails the build only if a bound must be met.
  void use_generated_inputs() {
    BuildOptions& options = setup_.options;
    setup_.has_generated_inputs = true;
    const auto leave_unmeasured = [&](std::string_view why) {
      const Remedy remedy = {"give samples (--calibration)"};
      if (options.max_error)
        fail(Code::invalid_argument, remedy, "the error cannot be measured on generated inputs: {}", why);
      setup_.reporter.info("the error of fp16 is not measured on generated inputs: {}; {}", why, remedy.text);
    };
    if (!frontend::OperatorSet(setup_.model, &options.plugins).used_plugins().empty()) {
      return leave_unmeasured("the model has plugins");
    }
    ProbeEngine candidate(setup_);
    const std::shared_ptr<const Executable> executable = candidate.compiled().executable();
    if (!options.max_error && executable && !executable->plan().stores_half) return;
    std::vector<ReferenceRun> references;
    try {
      references = generate_references(setup_, candidate);
      if (!options.max_error) reduce_half_error(setup_, std::move(candidate), references, "generated inputs");
    } catch (const Error& error) {
      if (error.code() == Code::cancelled) throw;
      return leave_unmeasured(error.cause());
    }
    if (options.max_error) options.float_layers = spend_budget(setup_, references, "generated inputs");
  }

  /// Builds with dynamic shapes, so that any sample fits; falls back to the stated shapes if that fails.
  auto for_any_shapes(const auto& build) {
    std::map<std::string, ShapeRange>& shapes = setup_.options.shapes;
    for (const onnx::ValueInfo& input : setup_.model.graph.inputs) {
      if (input.shape) shapes.erase(input.name);
    }
    try {
      return build();
    } catch (const Error& error) {
      if (error.code() == Code::cancelled || shapes.size() == stated_shapes_.size()) throw;
      shapes = stated_shapes_;
      return build();
    }
  }

  std::optional<Tensors> next(SampleReader& reader, const std::vector<TensorInfo>& inputs) const {
    setup_.reporter.progress("calibrating", reader.done(), reader.total());
    std::optional<Tensors> sample = reader.next(inputs);
    if (!sample && reader.done() == 0) {
      fail(Code::invalid_argument, Remedy{"check that the iterator was not used up"},
           "calibration was given no samples");
    }
    return sample;
  }

  std::vector<Tensors> first_samples() {
    ProbeEngine exact = for_any_shapes([&] { return ProbeEngine::exact(setup_); });
    SampleReader reader(setup_.options.calibration);
    std::vector<Tensors> samples;
    for (std::optional<Tensors> sample; samples.size() < most_kept() && (sample = next(reader, exact.inputs()));) {
      on_sample(reader, [&] { return exact.run(samples.emplace_back(*sample)); });
    }
    return samples;
  }

  size_t most_kept() const { return setup_.options.max_error ? most_for_bound : most_for_checks; }

  /// Sets the ranges, and gives the samples to measure the error on.
  std::vector<Tensors> measure_ranges() {
    const Calibration how = setup_.options.calibration;
    const bool holds_out = quantizes() && setup_.options.max_error;
    SampleReader reader(how);
    RangeObserver observer = for_any_shapes([&] { return RangeObserver(setup_); });
    std::vector<Tensors> kept;
    bool has_seen_data = false;
    int64_t count = 0;
    for (; const std::optional<Tensors> sample = next(reader, observer.inputs()); ++count) {
      const bool is_kept = kept.size() < most_kept() && (!holds_out || count % holding_period == 1);
      if (is_kept) kept.push_back(*sample);
      has_seen_data = has_seen_data || holds_data(*sample);
      on_sample(reader, [&] { observer.observe(*sample, is_kept && holds_out); });
    }
    const Ranges ranges = observer.ranges(how.method);
    const auto is_zero = [](const auto& entry) { return entry.second.amax == 0; };
    if (!ranges.empty() && (!has_seen_data || std::ranges::all_of(ranges, is_zero))) {
      fail(Code::invalid_argument, Remedy{"give samples like the real inputs"},
           "the samples, or all that the layers get of them, are empty or zero, so there is no range to measure");
    }
    setup_.reporter.info("calibrated {} tensors on {} samples", ranges.size(),
                         count - (holds_out ? std::ssize(kept) : 0));
    setup_.ranges = ranges;
    if (how.method != CalibrationMethod::min_max && !kept.empty()) {
      check_clipping(observer.ranges(CalibrationMethod::min_max), references_for(kept));
    }
    if (how.write_cache) how.write_cache(write_cache(setup_.ranges, how.method));
    return kept;
  }

  /// Many models depend on their outliers, which no histogram shows.
  void check_clipping(const Ranges& unclipped, std::span<const ReferenceRun> references) {
    if (unclipped == setup_.ranges) return;
    const auto error_with = [&](const Ranges& ranges) {
      ProbeSetup setup = setup_;
      setup.ranges = ranges;
      ProbeEngine probe(setup);
      return error_of(probe, references, Counted::floats_first);
    };
    const double clipped_error = error_with(setup_.ranges);
    const double unclipped_error = error_with(unclipped);
    if (clipped_error <= unclipped_error) return;
    setup_.reporter.info(
        "no range is clipped: the error on {} samples is {:.3g} with min-max, and {:.3g} with this method",
        references.size(), unclipped_error, clipped_error);
    setup_.ranges = unclipped;
  }

  std::vector<ReferenceRun> references_for(const std::vector<Tensors>& samples) const {
    ProbeEngine exact = ProbeEngine::exact(setup_);
    std::vector<ReferenceRun> references;
    for (const Tensors& sample : samples) references.push_back({sample, *exact.run(sample)});
    return references;
  }

  ProbeSetup setup_;
  std::map<std::string, ShapeRange> stated_shapes_;
};

}  // namespace

Calibrated calibrate(const onnx::Model& model, const BuildOptions& options, const std::shared_ptr<DeviceHandle>& device,
                     const Reporter& reporter) {
  check_options(model, options);
  const bool measures =
      passes::is_quantized(options.precision) || options.precision == Precision::fp16 || options.max_error;
  Calibrated result = {options, {}};
  if (has_quantizers(model)) {
    if (has_data(options.calibration)) reporter.warning("the model has Q/DQ nodes of its own, so it is not calibrated");
  } else if (measures) {
    result = Calibrator({model, options, device, reporter}).run();
  }
  result.options.calibration = {.method = options.calibration.method, .timing_only = options.calibration.timing_only};
  result.options.max_error.reset();
  return result;
}

}  // namespace ingot::calibration
