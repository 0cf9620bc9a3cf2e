#include "calibration/calibrate.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "calibration/budget.h"
#include "calibration/check_options.h"
#include "calibration/histogram.h"
#include "calibration/layers.h"
#include "calibration/samples.h"
#include "passes/measures.h"

namespace ingot::calibration {
namespace {

/// Of the samples, one in so many is held out for the bound on the error, until there are enough.
constexpr int64_t holding_period = 4;
constexpr size_t most_held_out = 32;

bool has_samples(const Calibration& calibration) {
  return calibration.samples || (!calibration.path.empty() && names_samples(calibration.path));
}

/// Samples need not have the shapes that the engine is built for, unless the model cannot do without those.
BuildOptions trial_options(const onnx::Model& model, const BuildOptions& options) {
  BuildOptions trial = options;
  trial.time_limit = 0;
  trial.logger = {};
  trial.shapes.clear();
  trial.io_types.clear();
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (!input.shape && options.shapes.contains(input.name)) trial.shapes.insert(*options.shapes.find(input.name));
    if (options.io_types.contains(input.name)) trial.io_types.insert(*options.io_types.find(input.name));
  }
  return trial;
}

std::string observer_of(size_t tensor) {
  return fmt::format("ingot.observed.{}", tensor);
}

onnx::Model with_observers(onnx::Model model, const std::vector<std::string>& tensors) {
  if (!tensors.empty()) model.graph.outputs.clear();
  for (size_t k = 0; k < tensors.size(); ++k) {
    model.graph.nodes.push_back(
        {"Cast", {tensors[k]}, {observer_of(k)}, {{"to", static_cast<int64_t>(DataType::float32)}}});
    model.graph.outputs.push_back({observer_of(k)});
  }
  return model;
}

class Calibrator {
 public:
  Calibrator(const onnx::Model& model, const BuildOptions& options, const TrialBuilder& build, const Reporter& reporter)
      : model_(model),
        options_(options),
        trial_options_(trial_options(model, options)),
        build_(build),
        reporter_(reporter) {}

  std::string measure_ranges() {
    const Calibration& how = options_.calibration;
    SampleReader reader(how);
    std::vector<std::string> tensors;
    std::vector<ChannelTally> tallies;
    const bool has_use_for_channels = !how.plain && options_.precision == Precision::int8;
    for (const auto& [name, axis] : observed_tensors(model_)) {
      tensors.push_back(name);
      tallies.emplace_back(has_use_for_channels ? axis : ChannelAxis::unknown);
    }
    const Trial observer = build_exact(with_observers(model_, tensors));
    std::vector<Histogram> histograms(tensors.size());
    int64_t count = 0;
    for (; const std::optional<Sample> sample = next(reader, observer); ++count) {
      const bool is_held_out = options_.max_error && count % holding_period == 1 && held_out_.size() < most_held_out;
      if (is_held_out) held_out_.push_back(*sample);
      const Sample observed = run_on(observer, *sample, reader);
      for (size_t k = 0; k < tensors.size(); ++k) {
        const Tensor& tensor = observed.at(observer_of(k));
        Histogram unused;
        Histogram& histogram = is_held_out ? unused : histograms[k];
        if (!histogram.add({tensor.data<float>(), static_cast<size_t>(tensor.element_count())}, how.method)) {
          throw Error(Code::invalid_argument, fmt::format("it makes the tensor {} infinite or NaN", quote(tensors[k])),
                      reader.place(), "repair the sample, or leave it out");
        }
        if (!is_held_out) tallies[k].add(tensor);
      }
    }
    Ranges ranges;
    for (size_t k = 0; k < tensors.size(); ++k) {
      reporter_.progress("choosing ranges", static_cast<int64_t>(k), std::ssize(tensors));
      ranges[tensors[k]] = {histograms[k].range(how.method, how.percentile), tallies[k].channels()};
    }
    return finish(ranges, count - std::ssize(held_out_));
  }

  /// For fp16. Infinities do not count, since any float holds them.
  std::string measure_peaks() {
    SampleReader reader(options_.calibration);
    const std::set<std::string> names = tensors_around_layers(model_);
    const std::vector<std::string> tensors(names.begin(), names.end());
    const Trial observer = build_exact(with_observers(model_, tensors));
    Ranges ranges;
    const auto see = [&](const std::string& name, const Tensor& tensor) {
      ranges[name].largest = std::max(ranges[name].largest, passes::largest_element(tensor));
    };
    int64_t count = 0;
    for (; const std::optional<Sample> sample = next(reader, observer); ++count) {
      for (const auto& [name, input] : *sample) see(name, input);
      const Sample observed = run_on(observer, *sample, reader);
      for (size_t k = 0; k < tensors.size(); ++k) see(tensors[k], observed.at(observer_of(k)));
    }
    return finish(ranges, count);
  }

  /// Gives the further layers to keep in higher precision.
  std::vector<std::string> meet_bound(const std::string& cache, bool is_measured) {
    const Trial exact = build_exact(model_);
    if (!is_measured && has_samples(options_.calibration)) {
      SampleReader reader(options_.calibration);
      for (std::optional<Sample> sample; held_out_.size() < most_held_out && (sample = next(reader, exact));) {
        run_on(exact, held_out_.emplace_back(*sample), reader);
      }
    }
    if (held_out_.empty()) {
      fail(Code::invalid_argument, Remedy{"give a folder of at least two samples"},
           "a bound on the error needs samples that calibration does not use");
    }
    BuildOptions quantized = trial_options_;
    quantized.calibration = {.cache = cache};
    quantized.io_types = options_.io_types;
    return spend_budget(model_, quantized, exact, held_out_, build_, reporter_);
  }

 private:
  std::string finish(const Ranges& ranges, int64_t samples) const {
    const auto is_zero = [](const auto& entry) { return entry.second.largest == 0; };
    if (!ranges.empty() && (!has_seen_data_ || std::ranges::all_of(ranges, is_zero))) {
      fail(Code::invalid_argument, Remedy{"give samples like the real inputs"},
           "the samples, or all that the layers get of them, are empty or zero, so there is no range to measure");
    }
    reporter_.info("calibrated {} tensors on {} samples", ranges.size(), samples);
    return write_cache(ranges, options_.calibration.method);
  }

  Trial build_exact(const onnx::Model& model) {
    BuildOptions exact = trial_options_;
    exact.precision = Precision::fp32;
    exact.calibration = {};
    try {
      return build_(model, exact, {});
    } catch (const Error& error) {
      if (error.code() == Code::cancelled || exact.shapes.size() == options_.shapes.size()) throw;
      exact.shapes = trial_options_.shapes = options_.shapes;
      return build_(model, exact, {});
    }
  }

  std::optional<Sample> next(SampleReader& reader, const Trial& trial) {
    reporter_.progress("calibrating", reader.done(), reader.total());
    std::optional<Sample> sample = reader.next(trial.inputs);
    if (!sample && reader.done() == 0) {
      fail(Code::invalid_argument, Remedy{"check that the iterator was not used up"},
           "calibration was given no samples");
    }
    const auto holds_data = [](const auto& input) { return passes::largest_element(input.second) > 0; };
    if (sample && !has_seen_data_) has_seen_data_ = sample->empty() || std::ranges::any_of(*sample, holds_data);
    return sample;
  }

  static Sample run_on(const Trial& trial, const Sample& sample, const SampleReader& reader) {
    try {
      return trial.run(sample);
    } catch (const Error& error) {
      const std::string within = error.place().empty() ? "" : error.place() + ": ";
      throw Error(error.code(), within + error.cause(), reader.place(), error.remedy());
    }
  }

  const onnx::Model& model_;
  const BuildOptions& options_;
  BuildOptions trial_options_;
  const TrialBuilder& build_;
  const Reporter& reporter_;
  std::vector<Sample> held_out_;
  bool has_seen_data_ = false;
};

/// In the form that Ingot writes, whatever the line ends were. Empty if there is none.
std::string given_cache(const onnx::Model& model, const BuildOptions& options) {
  const Calibration& calibration = options.calibration;
  const bool is_file = !calibration.path.empty() && !names_samples(calibration.path);
  if (!is_file && calibration.cache.empty()) return {};
  return at_place(is_file ? "file " + quote(calibration.path) : "", [&] {
    const std::string text = is_file ? std::string(read_file(calibration.path).text()) : calibration.cache;
    const Ranges ranges = read_cache(text);
    check_ranges(model, ranges);
    if (options.precision == Precision::fp16 && !holds_peaks(text)) {
      fail(Code::invalid_argument, Remedy{"give samples, or a cache made by min-max"},
           "fp16 needs each tensor's peak, and the cache's ranges may be clipped");
    }
    return write_cache(ranges, calibration.method);
  });
}

}  // namespace

BuildOptions calibrate(const onnx::Model& model, BuildOptions options, const TrialBuilder& build,
                       const Reporter& reporter) {
  const bool quantizes = passes::is_quantized(options.precision);
  if (!quantizes) {
    if (!asks_for_calibration(options)) return options;
    check_unquantized(options);
  }
  std::string cache;
  if (!has_quantizers(model)) {
    check_options(model, options);
    Calibrator calibrator(model, options, build, reporter);
    cache = given_cache(model, options);
    const bool is_measured = cache.empty();
    if (is_measured) cache = quantizes ? calibrator.measure_ranges() : calibrator.measure_peaks();
    if (is_measured && options.calibration.write_cache) options.calibration.write_cache(cache);
    if (options.max_error) {
      std::ranges::move(calibrator.meet_bound(cache, is_measured), std::back_inserter(options.float_layers));
    }
  } else if (options.max_error || !options.float_layers.empty()) {
    fail(Code::invalid_argument, Remedy{"give the model as it was before it was quantised"},
         "the model's own Q/DQ nodes decide what is quantised, so no layer can be kept in higher precision");
  } else if (asks_for_calibration(options)) {
    reporter.warning("the model has Q/DQ nodes of its own, so it is not calibrated");
  }
  options.calibration = {.cache = std::move(cache)};
  options.max_error.reset();
  return options;
}

}  // namespace ingot::calibration
