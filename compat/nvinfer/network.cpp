#include "compat/core/plugins/plugin_object.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

std::span<nv::ITensor* const> tensor_list(nv::ITensor* const* tensors, int32_t count) {
  if (count < 0 || (count > 0 && tensors == nullptr)) refuse("a layer's list of inputs is null", "give the list");
  return {tensors, static_cast<size_t>(count)};
}

class NetworkDefinition final : public nv::INetworkDefinition {
 public:
  explicit NetworkDefinition(std::shared_ptr<Definition> definition) : own(std::move(definition)) {}

  void setErrorRecorder(nv::IErrorRecorder* recorder) noexcept override { own->log.set_recorder(recorder); }
  nv::IErrorRecorder* getErrorRecorder() const noexcept override { return own->log.recorder(); }
  void setName(const char* name) noexcept override {
    own->log.succeeds([&] { own->name = or_empty(name); });
  }
  const char* getName() const noexcept override { return own->name.c_str(); }
  nv::NetworkDefinitionCreationFlags getFlags() const noexcept override { return own->flags; }
  bool hasImplicitBatchDimension() const noexcept override { return own->has_implicit_batch; }

  nv::ITensor* addInput(const char* name, nv::DataType type, const nv::Dims64& dims) noexcept override {
    return own->log.create([&] { return &own->add_input(name, from_nv(type), to_shape(dims)); });
  }
  void markOutput(nv::ITensor& tensor) noexcept override { apply(&Definition::mark_output, &tensor); }
  void unmarkOutput(nv::ITensor& tensor) noexcept override { apply(&Definition::unmark_output, &tensor); }
  void removeTensor(nv::ITensor& tensor) noexcept override { apply(&Definition::remove_input, &tensor); }

  int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(own->inputs.size()); }
  int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(own->outputs.size()); }
  int32_t getNbLayers() const noexcept override { return static_cast<int32_t>(own->layers.size()); }
  nv::ITensor* getInput(int32_t index) const noexcept override {
    return has("tensor", index, getNbInputs()) ? own->inputs[index] : nullptr;
  }
  nv::ITensor* getOutput(int32_t index) const noexcept override {
    return has("tensor", index, getNbOutputs()) ? own->outputs[index] : nullptr;
  }
  nv::ILayer* getLayer(int32_t index) const noexcept override {
    return has("layer", index, getNbLayers()) ? own->layers[index].face : nullptr;
  }

  bool setWeightsName(nv::Weights weights, const char* name) noexcept override {
    return own->log.succeeds([&] {
      if (weights.values == nullptr || or_empty(name).empty())
        refuse("weights cannot be called " + quoted(name), "give both");
      own->weight_names[weights.values] = name;
    });
  }

  nv::ILoop* addLoop() noexcept override {
    return own->log.create([&] { return &own->add_loop(); });
  }
  nv::IIfConditional* addIfConditional() noexcept override {
    return own->log.create([&] { return &own->add_conditional(); });
  }
  nv::ILayer* addLayer(nv::LayerType type, nv::ITensor* const* inputs, int32_t count) noexcept override {
    return own->log.create([&] { return own->add_layer(type, tensor_list(inputs, count)).face; });
  }

  nv::IPluginV2Layer* addPluginV2(nv::ITensor* const* inputs, int32_t count, nv::IPluginV2& plugin) noexcept override {
    return own->log.create([&] {
      return static_cast<nv::IPluginV2Layer*>(
          own->add_plugin(PluginObject::adopt(plugin.clone()), tensor_list(inputs, count)).face);
    });
  }

  nv::IPluginV3Layer* addPluginV3(nv::ITensor* const* inputs, int32_t count, nv::ITensor* const* shape_inputs,
                                  int32_t shape_count, nv::IPluginV3& plugin) noexcept override {
    return own->log.create([&] {
      std::vector<nv::ITensor*> all;
      for (const auto list : {tensor_list(inputs, count), tensor_list(shape_inputs, shape_count)})
        all.insert(all.end(), list.begin(), list.end());
      Layer& layer = own->add_plugin(PluginObject::adopt(plugin.clone()), all);
      layer.shape_inputs = shape_count;
      return static_cast<nv::IPluginV3Layer*>(layer.face);
    });
  }

  nv::ILayer* addLentPlugin(nv::ITensor* const* inputs, int32_t count,
                            nv::detail::PluginBase& plugin) noexcept override {
    return own->log.create([&] {
      return own
          ->add_plugin(PluginObject::borrow(static_cast<nv::IPlugin&>(plugin), "IPlugin"), tensor_list(inputs, count))
          .face;
    });
  }

  const std::shared_ptr<Definition> own;  // Parsers share it.

 private:
  void apply(void (Definition::*change)(NetworkTensor&), nv::ITensor* tensor) const noexcept {
    own->log.succeeds([&] { (*own.*change)(own->own(tensor)); });
  }

  bool has(const char* kind, int32_t index, int32_t count) const noexcept {
    return own->log.succeeds([&] {
      if (index < 0 || index >= count)
        refuse(fmt::format("the network has no such {} as {}", kind, index), "stay below the count");
    });
  }
};

}  // namespace

nv::INetworkDefinition* new_network(Release release, uint32_t flags, const Log& log) {
  return new NetworkDefinition(std::make_shared<Definition>(release, flags, log));
}

const std::shared_ptr<Definition>& definition_of(nv::INetworkDefinition& network) {
  return static_cast<NetworkDefinition&>(network).own;
}

}  // namespace ingot::compat
