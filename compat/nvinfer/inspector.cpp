#include "api/compat_exports.h"
#include "base/text.h"
#include "compat/core/engine/layer_info.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

class EngineInspector final : public Logging<nv::IEngineInspector> {
 public:
  EngineInspector(const EngineSet& engines, const Log& log)
      : Logging(log), engine_(describe_layers(internal::image_of(engines.engine(0)))) {}

  const char* getEngineInformation(nv::LayerInformationFormat format) const noexcept override {
    return log().create([&] {
      const bool is_json = format == nv::LayerInformationFormat::kJSON;
      text_ = is_json ? layers_json(engine_, true) : join(engine_.steps, "\n", layer_line);
      return text_.c_str();
    });
  }

  const char* getLayerInformation(int32_t layer, nv::LayerInformationFormat format) const noexcept override {
    return log().create([&] {
      if (layer < 0 || layer >= std::ssize(engine_.steps)) {
        refuse("the engine has no layer " + std::to_string(layer), "stay below getNbLayers()");
      }
      text_ = (format == nv::LayerInformationFormat::kJSON ? layer_json : layer_line)(engine_.steps[layer]);
      return text_.c_str();
    });
  }

 private:
  EngineDescription engine_;
  mutable std::string text_;
};

}  // namespace

nv::IEngineInspector* new_inspector(const EngineSet& engines, const Log& log) {
  return new EngineInspector(engines, log);
}

int layer_count(const EngineSet& engines) {
  return static_cast<int>(describe_layers(internal::image_of(engines.engine(0))).steps.size());
}

}  // namespace ingot::compat
