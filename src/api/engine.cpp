#include <cmath>
#include <future>

#include "api/compat_exports.h"
#include "api/devices.h"
#include "api/internals.h"
#include "api/private_exports.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"
#include "calibrate/calibrate.h"
#include "compile/compile.h"
#include "engine/gate.h"
#include "engine_file/container.h"
#include "engine_file/rebuild_cache.h"
#include "engine_file/spill.h"
#include "tune/tactic_patterns.h"

namespace ingot {
namespace {

std::shared_ptr<const Compiled> load_image(EngineImage image, const std::shared_ptr<DeviceHandle>& device,
                                           const LoadOptions& load, const Executable* sharing = nullptr) {
  auto compiled = std::make_shared<const Compiled>(std::move(image), device, load, sharing);
  release_pages(compiled->image());
  return compiled;
}

/// A CPU runs on the image's own weights.
std::optional<EngineImage> spilled_for(Device::Kind kind, const EngineImage& image) {
  return kind == Device::Kind::cuda && image.mapping.empty() ? spilled(image) : std::nullopt;
}

void report_device(const ChosenDevice& chosen, const Reporter& reporter) {
  reporter.info("device: {}", chosen.text());
  for (const std::string& warning : chosen.device->warnings()) reporter.warning("{}", warning);
}

std::shared_ptr<const Compiled> rebuild(const EngineImage& image, const std::shared_ptr<DeviceHandle>& device,
                                        const LoadOptions& load, const std::string& reason, const Reporter& reporter) {
  const BuildOptions options = options_for_source(image, load);
  const RebuildCache cache(image, device->target());
  if (std::optional<EngineImage> cached = cache.find()) {
    try {
      if (auto on_disk = spilled_for(device->id().kind, *cached)) cached = std::move(on_disk);
      auto compiled = load_image(*std::move(cached), device, load);
      reporter.info("using the engine as it was rebuilt earlier, since {}", reason);
      return compiled;
    } catch (const Error& error) {
      if (error.code() == Code::cancelled) throw;
      reporter.verbose("the engine as it was rebuilt earlier does not load: {}", error.what());
    }
  }
  reporter.warning("rebuilding the engine, since {}", reason);
  auto compiled =
      std::make_shared<const Compiled>(unpack_source(image), options, unpack_ranges(image), device, reporter);
  try {
    cache.store(compiled->image());
  } catch (const Error& error) {
    reporter.warning("the rebuilt engine is not cached: {}", error.what());
  }
  std::optional<EngineImage> on_disk = spilled_for(device->id().kind, compiled->image());
  if (!on_disk) return compiled;
  compiled.reset();
  return load_image(*std::move(on_disk), device, load);
}

Engine open_engine(EngineImage image, const LoadOptions& options, const Executable* sharing = nullptr) {
  const Reporter reporter = make_reporter(options.logger, options.progress);
  // Starting a GPU takes about as long as writing the copy.
  const Device::Kind kind = options.device ? options.device->kind : image.target.kind;
  auto spilling =
      std::async(kind == Device::Kind::cuda ? std::launch::async | std::launch::deferred : std::launch::deferred,
                 [&] { return spilled_for(kind, image); });
  const ChosenDevice chosen = device_for_engine(options.device, image.target.kind);
  if (std::optional<EngineImage> on_disk = spilling.get()) image = *std::move(on_disk);
  report_device(chosen, reporter);
  if (image.options.calibration.timing_only) {
    reporter.warning("this engine was calibrated on random data, so its results are wrong: use it for timing only");
  }
  const std::string reason = why_unfit(image, chosen.device->target());
  if (reason.empty()) {
    return Internals::make_engine(load_image(std::move(image), chosen.device, options, sharing));
  }
  if (!options.allow_rebuild) {
    fail(Code::invalid_engine, Remedy{"build it on this machine, or allow rebuilding"}, "the engine does not fit: {}",
         reason);
  }
  return Internals::make_engine(rebuild(image, chosen.device, options, reason, reporter), reason);
}

Engine open_engine(Bytes file, const LoadOptions& options) {
  EngineImage image = read_engine(std::exchange(file, {}));
  return open_engine(std::move(image), options);
}

}  // namespace

Engine internal::engine_of(EngineImage image, const LoadOptions& options, const Engine* sharing) {
  const Executable* loaded = sharing != nullptr ? Internals::compiled(*sharing).executable().get() : nullptr;
  return gated([&] { return open_engine(std::move(image), options, loaded); });
}

Engine Internals::make_engine(std::shared_ptr<const Compiled> compiled, std::string rebuild_reason) {
  return Engine(make_gated<Engine::State>(std::move(compiled), std::move(rebuild_reason)));
}

Engine build(const Network& network, const BuildOptions& options) {
  return gated([&] {
    if (options.time_limit && (std::isnan(*options.time_limit) || *options.time_limit < 0)) {
      fail(Code::invalid_argument, Remedy{"use 0 to skip tuning"}, "the time limit is {} s", *options.time_limit);
    }
    if (options.precision < Precision::fp32 || options.precision > Precision::fp8) {
      fail(Code::invalid_argument, Remedy{"use fp32, tf32, fp16, bf16, int8 or fp8"}, "{} is not a precision",
           static_cast<int>(options.precision));
    }
    const Reporter reporter = make_reporter(options.logger, options.progress);
    warn_of_idle_exclusions(options.exclude_tactics, reporter);
    const ChosenDevice chosen = device_for_build(options.device);
    report_device(chosen, reporter);
    if (options.max_error && options.precision == Precision::fp8 && !has_fp8(chosen.device->target())) {
      fail(Code::invalid_argument, Remedy{"build on a GPU of sm_89 or later"},
           "this device has no FP8, so it cannot bound the error for one that has");
    }
    const onnx::Model& model = Internals::model(network);
    const calibration::Calibrated calibrated =
        calibration::calibrate(model, Internals::with_plugins_of(network, options), chosen.device, reporter);
    return Internals::make_engine(
        std::make_shared<const Compiled>(model, calibrated.options, calibrated.ranges, chosen.device, reporter));
  });
}

Engine Engine::load(const std::string& path, const LoadOptions& options) {
  return gated([&] { return at_place("file " + quote(path), [&] { return open_engine(read_file(path), options); }); });
}

Engine Engine::from_bytes(const void* data, size_t size, const LoadOptions& options) {
  return gated([&] { return open_engine(Bytes::copy_of(data, data ? size : 0), options); });
}

void Engine::save(const std::string& path) const {
  translated([&] {
    save_engine(state_->compiled->image(), path);
    release_pages(state_->compiled->image());
  });
}

std::vector<std::byte> Engine::to_bytes() const {
  return translated([&] {
    size_t size = 0;
    write_engine(state_->compiled->image(), [&](std::string_view piece) { size += piece.size(); });
    std::vector<std::byte> bytes;
    bytes.reserve(size);
    write_engine(state_->compiled->image(), [&](std::string_view piece) {
      const auto added = std::as_bytes(std::span(piece));
      bytes.insert(bytes.end(), added.begin(), added.end());
    });
    release_pages(state_->compiled->image());
    return bytes;
  });
}

Device Engine::device() const noexcept {
  return state_->device;
}

const std::string& Engine::rebuild_reason() const noexcept {
  return state_->rebuild_reason;
}

bool internal::is_optional_input(const Engine& engine, std::string_view name) {
  return translated([&] { return Internals::compiled(engine).find_optional(name) != nullptr; });
}

const std::vector<TensorInfo>& Engine::inputs() const noexcept {
  return state_->compiled->inputs();
}

const std::vector<TensorInfo>& Engine::outputs() const noexcept {
  return state_->compiled->outputs();
}

std::map<std::string, Tensor> Engine::run(const std::map<std::string, Tensor>& inputs) const {
  constexpr size_t most_idle = 16;
  return gated([&] {
    std::unique_ptr<ExecutionContext> context;
    if (const std::lock_guard lock(state_->mutex); !state_->idle.empty()) {
      context = std::move(state_->idle.back());
      state_->idle.pop_back();
    }
    if (!context) context = std::make_unique<ExecutionContext>(state_->compiled, ContextOptions());
    std::map<std::string, Tensor> outputs = context->run(inputs);
    const std::lock_guard lock(state_->mutex);
    if (state_->idle.size() < most_idle) state_->idle.push_back(std::move(context));
    return outputs;
  });
}

Context Engine::create_context(const ContextOptions& options) const {
  return gated([&] { return Internals::make_context(state_->compiled, options); });
}

}  // namespace ingot
