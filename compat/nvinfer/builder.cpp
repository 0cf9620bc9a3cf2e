#include <mutex>

#include "compat/nvinfer/config.h"
#include "compat/nvinfer/cuda_calls.h"
#include "compat/nvinfer/engine.h"

namespace ingot::compat {
namespace {

Engine build_engine(nv::INetworkDefinition& definition, nv::IBuilderConfig& config) {
  const NetworkState& network = *static_cast<NetworkDefinition&>(definition).state;
  if (!network.network) refuse("the network is empty", "parse an ONNX model into it");
  return build(*network.network, static_cast<BuilderConfig&>(config).options_for(network));
}

class Builder final : public nv::IBuilder {
 public:
  explicit Builder(nv::ILogger& logger) : log_(logger) {}

  nv::INetworkDefinition* createNetworkV2(nv::NetworkDefinitionCreationFlags flags) noexcept override {
    const bool is_typed =
        (flags >> static_cast<uint32_t>(nv::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED) & 1U) != 0;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `create` catches it.
    return log_.create([&] { return new NetworkDefinition(log_, is_typed); });
  }

  nv::IBuilderConfig* createBuilderConfig() noexcept override {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `create` catches it.
    return log_.create([&] { return new BuilderConfig(log_); });
  }

  nv::IOptimizationProfile* createOptimizationProfile() noexcept override {
    const std::lock_guard lock(mutex_);
    return log_.create([&] { return profiles_.emplace_back(std::make_shared<OptimizationProfile>(log_)).get(); });
  }

  nv::ICudaEngine* buildEngineWithConfig(nv::INetworkDefinition& network,
                                         nv::IBuilderConfig& config) noexcept override {
    return log_.create([&] { return new_engine(std::make_shared<EngineState>(build_engine(network, config), log_)); });
  }

  nv::IHostMemory* buildSerializedNetwork(nv::INetworkDefinition& network,
                                          nv::IBuilderConfig& config) noexcept override {
    return log_.create([&] { return new_serialized(build_engine(network, config)); });
  }

  bool platformHasFastFp16() const noexcept override {
    return log_.attempt(false, [] { return current_device().kind == Device::Kind::cuda; });
  }

 private:
  Log log_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<OptimizationProfile>> profiles_;
};

}  // namespace
}  // namespace ingot::compat

nvinfer1::IBuilder* nvinfer1::createInferBuilder(ILogger& logger) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `create` catches it.
  return ingot::compat::Log().create([&] { return new ingot::compat::Builder(logger); });
}
