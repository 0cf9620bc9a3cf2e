#include "engines.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "api/internals.h"
#include "api/signature.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "console.h"
#include "engine_file/container.h"

namespace ingot::cli {
namespace {

/// An input that shares a dimension's name with one of a stated shape is left open, lest the two contradict each other.
void fix_shapes(BuildOptions& options, const std::vector<TensorInfo>& inputs, const Tensors& given) {
  std::set<std::string> stated;
  for (const TensorInfo& input : inputs) {
    if (!options.shapes.contains(input.name)) continue;
    for (const Dimension& dim : input.shape) stated.insert(dim.name);
  }
  const auto is_stated = [&](const Dimension& dim) { return !dim.name.empty() && stated.contains(dim.name); };
  for (const TensorInfo& input : inputs) {
    if (!given.contains(input.name) || std::ranges::any_of(input.shape, is_stated)) continue;
    options.shapes.try_emplace(input.name, ShapeRange::fixed(given.at(input.name).shape()));
  }
}

}  // namespace

Source::Source(const Request& request) : request_(request) {
  constexpr size_t telling_bytes = 16;
  const std::string& path = request.path;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) piped_ = read_file(path);
  const Bytes start = piped_ ? *piped_ : read_file(path, 0, std::min<size_t>(status.st_size, telling_bytes));
  // An engine whose first bytes are damaged is still no model.
  const bool is_named_engine = to_lower(path).ends_with(".ingot") && !start.text().starts_with('\x08');
  if (starts_like_engine(start.text()) || is_named_engine) return;
  network_ = piped_ ? Network::from_bytes(piped_->data(), piped_->size()) : Network::from_onnx(path);
  if (!request.saved_calibration.empty())
    check_destination(request.saved_calibration, "the cache", "--save-calibration");
}

Engine Source::open(BuildOptions options) const {
  options.logger = console_logger(request_.verbose);
  options.progress = console_progress();
  if (network_) return build(*network_, options);
  refuse_build_flags();
  const LoadOptions load{
      .device = options.device, .logger = options.logger, .progress = options.progress, .plugins = options.plugins};
  return piped_ ? Engine::from_bytes(piped_->data(), piped_->size(), load) : Engine::load(request_.path, load);
}

EngineWithInputs Source::open_with_inputs() const {
  BuildOptions options = request_.build;
  Tensors given;
  if (network_) {
    const std::vector<TensorInfo> inputs = declared_inputs(Internals::model(*network_), options);
    given = read_inputs(request_.inputs, inputs);
    fix_shapes(options, inputs, given);
  }
  const Stopwatch stopwatch;
  const Engine engine = open(std::move(options));
  const double opening_ms = stopwatch.ms();
  if (!network_) given = read_inputs(request_.inputs, engine.inputs());
  return {engine, std::move(given), opening_ms};
}

double Source::time_loading(const Engine& engine) const {
  const LoadOptions load{.device = engine.device(), .plugins = request_.build.plugins};
  const bool has_file = !network_ && !piped_;
  const std::vector<std::byte> bytes = has_file ? std::vector<std::byte>() : engine.to_bytes();
  const Stopwatch stopwatch;
  const Engine again =
      has_file ? Engine::load(request_.path, load) : Engine::from_bytes(bytes.data(), bytes.size(), load);
  return stopwatch.ms();
}

EngineImage Source::image() const {
  refuse_build_flags();
  return at_place("file " + quote(request_.path),
                  [&] { return read_engine(piped_ ? *piped_ : read_file(request_.path)); });
}

void Source::check_destination(const std::string& path, std::string_view what, std::string_view flag) const {
  struct stat destination{};
  const bool exists = stat(path.c_str(), &destination) == 0;
  const auto protect = [&](const std::string& precious, const char* role) {
    struct stat file{};
    if (stat(precious.c_str(), &file) != 0 || file.st_dev != destination.st_dev || file.st_ino != destination.st_ino)
      return;
    throw Error(Code::invalid_argument, fmt::format("{} would replace {}", what, role), "file " + quote(path),
                fmt::format("give {} another path", flag));
  };
  if (exists) protect(request_.path, network_ ? "its own model" : "the engine");
  if (exists && network_) {
    for (const std::string& file : Internals::model(*network_).external_files)
      protect(file, "its model's external data");
  }
  if (!exists || !S_ISFIFO(destination.st_mode)) const AtomicFile trial(path);
}

void Source::refuse_build_flags() const {
  if (!request_.build_flags.empty()) {
    throw Error(Code::invalid_argument, fmt::format("it is an engine, which {} cannot change", request_.build_flags[0]),
                "file " + quote(request_.path), "leave the flag out, or give the ONNX model");
  }
}

}  // namespace ingot::cli
