#include "engine/compiled.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "compile/compile.h"
#include "engine/gate.h"
#include "engine/signature.h"
#include "engine_file/spill.h"
#include "import/operators.h"
#include "plan/nesting.h"
#include "plugin/matching.h"
#include "runtime/plugin_steps.h"

namespace ingot {
namespace {

void report_assumed_sizes(const Imported& imported, const BuildOptions& options, const Reporter& reporter) {
  for (const Value input : imported.graph.inputs()) {
    const std::string& name = input.as<op::Input>()->name;
    if (is_bounded(input.shape()) || options.shapes.contains(name)) continue;
    reporter.info("input {} takes any {}; assuming {} for tuning", quote(name), shape_text(input.shape()),
                  shape_text(evaluate(input.shape(), imported.typical_sizes)));
  }
}

Plan compile_for(const DeviceHandle& device, Imported imported, BuildOptions options, passes::LayerSettings layers,
                 const Reporter& reporter) {
  options.device = device.id();
  return compile(std::move(imported), options, device.target(), reporter, std::move(layers));
}

EngineImage image_of(const onnx::Model& model, const BuildOptions& options, const calibration::Ranges& ranges,
                     const Target& target, const Plan* plan) {
  EngineImage image = pack_engine(with_plugins_written_in(model, options.plugins), options, target, plan, ranges);
  image.plugins = frontend::OperatorSet(model, &options.plugins).used_plugins();
  return image;
}

std::shared_ptr<const Executable> make_executable(Plan plan, const std::shared_ptr<DeviceHandle>& device,
                                                  const Executable* sharing = nullptr) {
  auto executable = std::make_shared<const Executable>(std::move(plan), device, sharing);
  guard_exit();
  return executable;
}

/// A model that fails without its optional inputs, but not with them, is compiled when a run gives some.
std::variant<Imported, NeedsInputValues> import_without_optional(const onnx::Model& model,
                                                                 const ImportOptions& options) {
  try {
    return import_model(model, options);
  } catch (const Error& error) {
    std::vector<std::string> names;
    for (const onnx::ValueInfo& input : model.graph.inputs) {
      if (input.is_optional) names.push_back(input.name);
    }
    if (names.empty() || error.code() != Code::invalid_model) throw;
    onnx::Model complete = model;
    require_inputs(complete, names);
    import_model(complete, options);
    return NeedsInputValues{names};
  }
}

int position_in(const std::map<std::string, int, std::less<>>& positions, std::string_view name) {
  const auto found = positions.find(name);
  return found == positions.end() ? -1 : found->second;
}

}  // namespace

bool matches(const Specialization& specialization, const InputReader& read) {
  return std::ranges::all_of(specialization.known_inputs, [&](const auto& known) {
    const Tensor& value = read(known.first);
    return value.shape() == known.second.shape() && Bytes::of(value) == Bytes::of(known.second);
  });
}

BuildOptions options_for_source(const EngineImage& image, const LoadOptions& load) {
  BuildOptions options = image.options;
  options.logger = load.logger;
  options.plugins = pick_plugins(image.plugins, load.plugins);
  return options;
}

Reporter make_reporter(const Logger& logger, const ProgressCallback& progress) {
  Logger log;
  if (logger) {
    log = [logger](Severity severity, const std::string& message) {
      if (!is_exiting()) logger(severity, message);
    };
  }
  return Reporter(log, [progress](const Progress& now) { return !is_exiting() && (!progress || progress(now)); });
}

Compiled::Compiled(const onnx::Model& model, const BuildOptions& options, const calibration::Ranges& ranges,
                   std::shared_ptr<DeviceHandle> device, const Reporter& reporter, Purpose purpose)
    : device_(std::move(device)), options_(options) {
  options_.progress = {};
  std::variant<Imported, NeedsInputValues> result;
  run_cancellable(reporter, {"importing", 0, 1},
                  [&] { result = import_without_optional(model, import_options_of(options)); });
  if (const auto* needs = std::get_if<NeedsInputValues>(&result)) {
    reporter.info("the graph depends on the values of {}, so it is compiled when a run gives them",
                  join(needs->names, ", ", quote));
    image_ = image_of(model, options, ranges, device_->target(), nullptr);
    await_values(model);
    return;
  }
  report_assumed_sizes(std::get<Imported>(result), options, reporter);
  passes::LayerSettings layers = layer_settings_for(model, options, ranges, device_->target());
  layers.simulates = purpose == Purpose::simulation;
  Plan plan = compile_for(*device_, std::get<Imported>(std::move(result)), options, std::move(layers), reporter);
  run_cancellable(reporter, {"loading", 0, 1}, [&] {
    image_ = image_of(model, options, ranges, device_->target(), &plan);
    adopt(std::move(plan));
  });
}

Compiled::Compiled(EngineImage image, std::shared_ptr<DeviceHandle> device, const LoadOptions& load,
                   const Executable* sharing)
    : device_(std::move(device)), image_(std::move(image)) {
  if (image_.plan.bytes.empty()) {
    options_ = options_for_source(image_, load);
    await_values(unpack_source(image_));
  } else {
    Plan plan = unpack_plan(image_);
    bind_plugins(plan, load.plugins);
    options_ = image_.options;
    options_.logger = load.logger;
    options_.plugins = load.plugins;
    adopt(std::move(plan), sharing);
  }
}

void Compiled::adopt(Plan plan, const Executable* sharing) {
  executable_ = make_executable(std::move(plan), device_, sharing);
  if (!may_overflow(executable_->plan().main)) {
    // This engine has nothing more to say, so drop the callbacks: what they refer to may die first.
    BuildOptions kept = image_.options;
    kept.plugins = std::move(options_.plugins);
    options_ = std::move(kept);
  }
  const Program& main = executable_->plan().main;
  for (const int input : main.inputs) inputs_.push_back(describe(main.buffers[input].name, main.buffers[input].type));
  for (const int output : main.outputs) {
    outputs_.push_back(describe(main.buffers[output].name, main.buffers[output].type));
  }
  index_names();
}

void Compiled::await_values(const onnx::Model& model) {
  inputs_ = declared_inputs(model, options_);
  for (const onnx::ValueInfo& output : model.graph.outputs) outputs_.push_back(describe(output, options_));
  index_names();
}

void Compiled::index_names() {
  for (int input = 0; input < inputs_.size(); ++input) input_positions_.emplace(inputs_[input].name, input);
  for (int output = 0; output < outputs_.size(); ++output) output_positions_.emplace(outputs_[output].name, output);
}

const std::vector<TensorInfo>& Compiled::optional_inputs() const {
  const std::lock_guard lock(optional_mutex_);
  if (!optional_inputs_) optional_inputs_ = declared_optional_inputs(unpack_source(image_));
  return *optional_inputs_;
}

int Compiled::find_input(std::string_view name) const {
  return position_in(input_positions_, name);
}

int Compiled::find_output(std::string_view name) const {
  return position_in(output_positions_, name);
}

const TensorInfo* Compiled::find_optional(std::string_view name) const {
  if (find_input(name) >= 0 || find_output(name) >= 0) return nullptr;
  const std::vector<TensorInfo>& optional = optional_inputs();
  const auto found = std::ranges::find(optional, name, &TensorInfo::name);
  return found == optional.end() ? nullptr : &*found;
}

Feed Compiled::feed_of(const std::map<std::string, Shape>& inputs) const {
  Feed feed;
  for (const TensorInfo& input : inputs_) feed.shapes.push_back(inputs.at(input.name));
  for (const auto& [name, shape] : inputs) {
    if (find_input(name) >= 0) continue;
    feed.optional.push_back(name);
    feed.shapes.push_back(shape);
  }
  return feed;
}

void Compiled::note_overflow(const Error& error, bool was_checked) const {
  if (!was_checked) ++overflows_.unchecked;
  if (overflows_.all++ > 0) return;
  const std::lock_guard lock(mutex_);  // The logger is never called by two threads at once.
  make_reporter(options_.logger)
      .warning("{}{}, so such runs are repeated in FP32, after compiling for that. To avoid the delay, {}",
               error.place().empty() ? "" : error.place() + ": ", error.cause(), error.remedy());
}

Specialization Compiled::specialize(const InputReader& read, const Feed& feed) const {
  constexpr size_t kept_specializations = 16;
  const std::lock_guard lock(mutex_);
  const auto refusal_by = [&](const Specialization& plan) {
    Sizes sizes;
    return feed.shapes.empty() ? std::nullopt : refusal_of(*plan.executable, feed.shapes, sizes);
  };
  const auto recall = [&](bool is_fitted) -> std::optional<Specialization> {
    const auto known = std::ranges::find_if(specializations_, [&](const Specialization& other) {
      return other.fit.has_value() == is_fitted && other.avoids_half == feed.avoids_half &&
             other.optional_inputs == feed.optional && matches(other, read) && !(is_fitted && refusal_by(other));
    });
    if (known == specializations_.end()) return std::nullopt;
    specializations_.splice(specializations_.begin(), specializations_, known);
    return specializations_.front();
  };
  const auto compile_and_keep = [&](std::optional<Fit> fit) {
    auto added = compile_specialization(read, feed, fit);
    release_pages(image_);
    if (added) specializations_.push_front(*added);
    if (specializations_.size() > kept_specializations) specializations_.pop_back();
    return added;
  };

  const bool suits_own = executable_ && !feed.avoids_half && feed.optional.empty();
  std::optional<Specialization> general = suits_own ? Specialization{{}, executable_} : recall(false);
  if (!general) general = compile_and_keep(std::nullopt);
  if (!general) broken_invariant("only a fitted plan is given up", __FILE__, __LINE__);
  const std::optional<Error> refusal = refusal_by(*general);
  if (!refusal) return *general;
  // A plugin may state its limits only for dynamic sizes, and a fitted plan would then escape them.
  if (!image_.plugins.empty()) throw Error(*refusal);
  // `shape_ranges` promises these limits, also to an input that only shares a name with a stated range.
  if (exceeds_ranges(*general->executable, feed.shapes)) throw Error(*refusal);
  // The general plan assumes things that ONNX does not ask for, such as that sizes of one name are equal.
  if (const auto fitted = recall(true)) return *fitted;
  for (const Fit fit : {Fit::pattern, Fit::exact}) {
    if (const auto fitted = compile_and_keep(fit); fitted && !refusal_by(*fitted)) return *fitted;
  }
  throw Error(*refusal);
}

std::optional<Specialization> Compiled::compile_specialization(const InputReader& read, const Feed& feed,
                                                               std::optional<Fit> fit) const {
  Specialization specialization = {.avoids_half = feed.avoids_half, .optional_inputs = feed.optional, .fit = fit};
  onnx::Model model = unpack_source(image_);
  BuildOptions options = options_;
  options.plugins = pick_plugins(image_.plugins, options_.plugins);
  require_inputs(model, feed.optional);
  if (fit && !fit_inputs(model, options.shapes, feed.shapes, *fit)) return std::nullopt;
  // Stay silent, and do not tune: this happens during a run, and the first build gave the same messages.
  const bool is_repeat = executable_ || specialization.avoids_half || fit;
  if (is_repeat) options.time_limit = 0;
  const Reporter reporter = make_reporter(is_repeat ? Logger() : options.logger);
  ImportOptions import_options = import_options_of(options);
  const std::vector<TensorInfo> inputs = declared_inputs(model, options);
  std::variant<Imported, NeedsInputValues> result = NeedsInputValues{};
  try {
    result = import_model(model, import_options);
    while (const auto* needs = std::get_if<NeedsInputValues>(&result)) {
      const size_t known_before = specialization.known_inputs.size();
      for (const std::string& name : needs->names) {
        const auto input = static_cast<int>(std::ranges::find(inputs, name, &TensorInfo::name) - inputs.begin());
        ensure(input < std::ssize(inputs), "the importer asks for the values of inputs");
        import_options.known_inputs[name] = specialization.known_inputs[input] = read(input);
      }
      ensure(specialization.known_inputs.size() > known_before, "the importer asks for each value once");
      result = import_model(model, import_options);
    }
  } catch (const Error& error) {
    const Code code = error.code();
    if (fit && (code == Code::invalid_model || code == Code::invalid_argument || code == Code::unsupported)) {
      return std::nullopt;
    }
    throw;
  }
  reporter.verbose("compiling for new values of {}",
                   join(import_options.known_inputs, ", ", [](const auto& entry) { return quote(entry.first); }));
  passes::LayerSettings layers = layer_settings_for(model, options, unpack_ranges(image_), device_->target());
  layers.avoids_half = specialization.avoids_half;
  Plan plan = compile_for(*device_, std::get<Imported>(std::move(result)), options, std::move(layers), reporter);
  specialization.executable = make_executable(std::move(plan), device_);
  return specialization;
}

}  // namespace ingot
