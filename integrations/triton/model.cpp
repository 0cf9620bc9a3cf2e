#include "integrations/triton/model.h"

#include <sched.h>

#include <filesystem>

#include "api/private_exports.h"
#include "base/text.h"
#include "integrations/common/engine_cache.h"
#include "integrations/triton/conversions.h"
#include "network/serialize.h"

namespace ingot::triton {
namespace {

Logger logger_for(ModelHandle* model) {
  const char* name = nullptr;
  check(TRITONBACKEND_ModelName(model, &name));
  return [prefix = fmt::format("model {}: ", quote(name))](Severity severity, const std::string& message) {
    log(severity, prefix + message);
  };
}

std::string find_file(ModelHandle* model, const std::string& configured) {
  int artifact_type = 0;
  const char* repository = nullptr;
  uint64_t version = 0;
  check(TRITONBACKEND_ModelRepository(model, &artifact_type, &repository));
  check(TRITONBACKEND_ModelVersion(model, &version));
  const std::string folder = fmt::format("{}/{}/", repository, version);
  // Triton fills in "model.ingot" itself, for a model that has no configuration.
  if (!configured.empty() && configured != "model.ingot") return folder + configured;
  for (const char* name : {"model.ingot", "model.onnx"}) {
    if (std::filesystem::exists(folder + name)) return folder + name;
  }
  fail(Code::io, Remedy{"add one, or set default_model_filename"}, "{} holds neither model.ingot nor model.onnx",
       quote(folder));
}

}  // namespace

Model::Model(ModelHandle* handle) : config_(handle), settings_(config_.parameters(), logger_for(handle)) {
  if (const std::optional<Device> device = config_.first_device()) {
    if (settings_.build.device) {
      fail(Code::invalid_argument, Remedy{"choose it with instance_group"},
           "the parameter \"device\" is only for instances of KIND_MODEL");
    }
    settings_.build.device = device;
  }
  const Engine& engine = engines_.emplace_back(open(find_file(handle, config_.file_name())));
  const std::string obstacle = internal::why_unbatchable(engine);
  config_.complete_from(engine, obstacle.empty());
  config_.check_against(engine);
  max_batch_ = config_.max_batch();
  may_join_ = max_batch_ > 1 && obstacle.empty();
  if (!obstacle.empty()) {
    settings_.build.logger(max_batch_ > 1 ? Severity::warning : Severity::info, "requests run alone: " + obstacle);
  }
}

Engine Model::open(const std::string& path) {
  if (!to_lower(path).ends_with(".onnx")) {
    if (settings_.build_only.empty()) return Engine::load(path, settings_.for_load(settings_.build.device));
    fail(Code::invalid_argument, Remedy{"leave it out, or give the ONNX model"},
         "the parameter {} cannot change an engine", quote(settings_.build_only.begin()->first));
  }
  const Network network = Network::from_onnx(path);
  BuildOptions& options = settings_.build;
  if (options.shapes.empty()) options.shapes = config_.shape_ranges(network.inputs());
  if (!settings_.build_only.contains("streams")) options.streams = config_.instances_per_device();
  return integration::build_or_reuse([&] { return network; },
                                     [&] { return integration::digest_of(onnx::read_model_file(path)); }, settings_);
}

Engine Model::engine_on(std::optional<Device> device) {
  const std::lock_guard lock(mutex_);
  for (const Engine& engine : engines_) {
    if (!device || engine.device() == *device) return engine;
  }
  const std::vector<std::byte> bytes = engines_.front().to_bytes();
  return engines_.emplace_back(Engine::from_bytes(bytes.data(), bytes.size(), settings_.for_load(device)));
}

ContextOptions Model::context_options() const {
  const int instances = config_.instances_per_device();
  cpu_set_t cores;
  if (settings_.context.threads > 0 || instances == 1 || sched_getaffinity(0, sizeof cores, &cores) != 0) {
    return settings_.context;
  }
  return {.threads = std::max(1, CPU_COUNT(&cores) / instances)};
}

}  // namespace ingot::triton
