#include "base/text.h"
#include "compat/core/layer_info.h"
#include "compat/nvinfer/engine.h"
#include "engine_file/container.h"

namespace ingot::compat {
namespace {

/// The public API does not describe steps, so this reads them from the engine's bytes.
EngineDescription describe_saved(const Engine& engine) {
  const std::vector<std::byte> bytes = engine.to_bytes();
  return describe_layers(read_engine(Bytes::copy_of(bytes.data(), bytes.size())));
}

class EngineInspector final : public nv::IEngineInspector {
 public:
  explicit EngineInspector(const EngineState& state) : log_(state.log), engine_(describe_saved(state.engine)) {}

  const char* getEngineInformation(nv::LayerInformationFormat format) const noexcept override {
    return log_.create([&] {
      const bool is_json = format == nv::LayerInformationFormat::kJSON;
      text_ = is_json ? layers_json(engine_, true) : join(engine_.steps, "\n", layer_line);
      return text_.c_str();
    });
  }

  const char* getLayerInformation(int32_t layer, nv::LayerInformationFormat format) const noexcept override {
    return log_.create([&] {
      if (layer < 0 || layer >= std::ssize(engine_.steps)) {
        refuse("the engine has no layer " + std::to_string(layer), "stay below getNbLayers()");
      }
      text_ = (format == nv::LayerInformationFormat::kJSON ? layer_json : layer_line)(engine_.steps[layer]);
      return text_.c_str();
    });
  }

 private:
  Log log_;
  EngineDescription engine_;
  mutable std::string text_;
};

}  // namespace

nv::IEngineInspector* new_inspector(const EngineState& state) {
  return new EngineInspector(state);
}

int EngineState::layer_count() const {
  std::call_once(counted_, [&] { layer_count_ = static_cast<int>(describe_saved(engine).steps.size()); });
  return layer_count_;
}

}  // namespace ingot::compat
