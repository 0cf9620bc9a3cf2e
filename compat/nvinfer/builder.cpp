#include "compat/core/cuda_calls.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

class Builder final : public Logging<nv::IBuilder> {
 public:
  Builder(const Log& log, Release release) : Logging(log), release_(release), own_(new_config(log)) {}

  nv::INetworkDefinition* createNetworkV2(nv::NetworkDefinitionCreationFlags flags) noexcept override {
    return log().create([&] { return new_network(release_, flags, log()); });
  }

  nv::IBuilderConfig* createBuilderConfig() noexcept override {
    return log().create([&] { return new_config(log()); });
  }

  nv::IOptimizationProfile* createOptimizationProfile() noexcept override {
    const std::lock_guard lock(mutex_);
    return log().create([&] { return profiles_.emplace_back(new_profile(log())).get(); });
  }

  nv::ICudaEngine* buildEngineWithConfig(nv::INetworkDefinition& network,
                                         nv::IBuilderConfig& config) noexcept override {
    return log().create([&] { return new_engine(build(network, config), log()); });
  }

  nv::IHostMemory* buildSerializedNetwork(nv::INetworkDefinition& network,
                                          nv::IBuilderConfig& config) noexcept override {
    return log().create([&] { return new_serialized(*build(network, config)); });
  }

  nv::ILogger* getLogger() const noexcept override { return log().logger(); }

  bool platformHasFastFp16() const noexcept override {
    return log().attempt(false, [] { return current_device().kind == Device::Kind::cuda; });
  }

 private:
  nv::IBuilderConfig& own() const noexcept override { return *own_; }
  SharedEngines build(nv::INetworkDefinition& network, nv::IBuilderConfig& config) const {
    return build_with(config, *definition_of(network), getMaxBatchSize(), log());
  }

  Release release_;
  std::unique_ptr<nv::IBuilderConfig> own_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<nv::IOptimizationProfile>> profiles_;
};

}  // namespace
}  // namespace ingot::compat

nvinfer1::IBuilder* nvinfer1::detail::createBuilder(ILogger& logger, int32_t release) noexcept {
  using namespace ingot::compat;
  const Log log(logger);
  return create<Builder>(log, log, Release{release});
}
