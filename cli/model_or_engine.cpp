#include "cli/model_or_engine.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "api/internals.h"
#include "api/private_exports.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"
#include "calibrate/samples.h"
#include "cli_support/console.h"
#include "engine/signature.h"
#include "engine_file/container.h"

namespace ingot::cli {
namespace {

/// Fixes each input to its file's shape, unless it shares a named dimension with a --shape, which it might contradict,
/// or with a file that has another size there.
void fix_shapes(BuildOptions& options, const std::vector<TensorInfo>& inputs, const Tensors& given) {
  std::set<std::string> stated;
  for (const TensorInfo& input : inputs) {
    if (!options.shapes.contains(input.name)) continue;
    for (const Dimension& dim : input.shape) stated.insert(dim.name);
  }
  const auto is_stated = [&](const Dimension& dim) { return !dim.name.empty() && stated.contains(dim.name); };
  std::map<std::string, int64_t> named_sizes;
  for (const TensorInfo& input : inputs) {
    if (!given.contains(input.name)) continue;
    const Shape& shape = given.at(input.name).shape();
    for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
      const std::string& name = input.shape[axis].name;
      if (named_sizes.try_emplace(name, shape[axis]).first->second != shape[axis]) stated.insert(name);
    }
  }
  for (const TensorInfo& input : inputs) {
    if (!given.contains(input.name) || std::ranges::any_of(input.shape, is_stated)) continue;
    options.shapes.try_emplace(input.name, ShapeRange::fixed(given.at(input.name).shape()));
  }
}

std::vector<TensorInfo> followed_by(std::vector<TensorInfo> front, const std::vector<TensorInfo>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

ProgressCallback with_timeout(ProgressCallback show, double seconds) {
  return [show = std::move(show), seconds, stopwatch = Stopwatch()](const Progress& progress) {
    if (stopwatch.ms() > seconds * 1000) {
      fail(Code::cancelled, Remedy{"allow more, or shorten the tuning with --time-limit"},
           "the timeout of {} s passed while {}", seconds, progress.phase);
    }
    return !show || show(progress);
  };
}

}  // namespace

ModelOrEngine::ModelOrEngine(const Arguments& args)
    : args_(args), progress_(args.timeout ? with_timeout(console_progress(), *args.timeout) : console_progress()) {
  constexpr size_t magic_bytes = 16;
  const std::string& path = args.path;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) piped_ = read_file(path);
  const Bytes start = piped_ ? *piped_ : read_file(path, 0, std::min<size_t>(status.st_size, magic_bytes));
  // A .ingot file with a damaged header is reported as a bad engine, not as a bad model.
  const bool is_named_engine = to_lower(path).ends_with(".ingot") && !start.text().starts_with('\x08');
  if (starts_like_engine(start.text()) || is_named_engine) return;
  network_ = piped_ ? Network::from_bytes(piped_->data(), piped_->size()) : internal::read_network(path, progress_);
  if (!args.saved_calibration.empty()) check_saved_calibration();
}

Engine ModelOrEngine::open(BuildOptions options) const {
  options.logger = console_logger(args_.verbose);
  options.progress = progress_;
  if (network_) return build(*network_, options);
  refuse_build_flags();
  const LoadOptions load{
      .device = options.device, .logger = options.logger, .progress = options.progress, .plugins = options.plugins};
  return piped_ ? Engine::from_bytes(piped_->data(), piped_->size(), load) : Engine::load(args_.path, load);
}

EngineWithInputs ModelOrEngine::open_with_inputs() const {
  BuildOptions options = args_.build;
  Tensors given;
  if (network_) {
    const onnx::Model& model = Internals::model(*network_);
    const std::vector<TensorInfo> inputs = declared_inputs(model, options);
    given = read_inputs(args_.inputs, followed_by(inputs, declared_optional_inputs(model)));
    fix_shapes(options, inputs, given);
  }
  const Stopwatch stopwatch;
  const Engine engine = open(std::move(options));
  const double opening_ms = stopwatch.ms();
  if (!network_) {
    given = read_inputs(args_.inputs, followed_by(engine.inputs(), Internals::compiled(engine).optional_inputs()));
  }
  return {engine, std::move(given), opening_ms};
}

double ModelOrEngine::time_loading(const Engine& engine) const {
  const LoadOptions load{.device = engine.device(), .plugins = args_.build.plugins};
  const bool has_file = !network_ && !piped_;
  const std::vector<std::byte> bytes = has_file ? std::vector<std::byte>() : engine.to_bytes();
  const Stopwatch stopwatch;
  const Engine again = has_file ? Engine::load(args_.path, load) : Engine::from_bytes(bytes.data(), bytes.size(), load);
  return stopwatch.ms();
}

EngineImage ModelOrEngine::image() const {
  refuse_build_flags();
  return at_place("file " + quote(args_.path), [&] { return read_engine(piped_ ? *piped_ : read_file(args_.path)); });
}

void ModelOrEngine::check_destination(const std::string& path, std::string_view what, std::string_view flag) const {
  std::vector<ProtectedFile> protected_files = files_read();
  protected_files.push_back({args_.saved_calibration, "the saved calibration"});
  cli::check_destination(path, what, flag, protected_files);
}

std::vector<ProtectedFile> ModelOrEngine::files_read() const {
  if (!network_) return {{args_.path, "the engine"}};
  std::vector<ProtectedFile> files = files_of_model(args_.path, *network_);
  files.push_back({args_.build.calibration.path, "what it is calibrated from"});
  return files;
}

void ModelOrEngine::check_saved_calibration() const {
  const std::string& path = args_.saved_calibration;
  cli::check_destination(path, "the cache", "--save-calibration", files_read());
  if (calibration::names_samples(path)) {
    throw Error(Code::invalid_argument, "a cache of that name would pass for a sample", "file " + quote(path),
                "give --save-calibration another path");
  }
  const std::string& given = args_.build.calibration.path;
  if (!given.empty() && !calibration::names_samples(given)) {
    fail(Code::invalid_argument, Remedy{"give --calibration samples, or copy the cache"},
         "nothing is measured, so --save-calibration has nothing to save");
  }
}

void ModelOrEngine::refuse_build_flags() const {
  if (!args_.build_flags.empty()) {
    throw Error(Code::invalid_argument, fmt::format("it is an engine, which {} cannot change", args_.build_flags[0]),
                "file " + quote(args_.path), "leave the flag out, or give the ONNX model");
  }
}

}  // namespace ingot::cli
