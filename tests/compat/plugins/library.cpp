// A library of plugins for release 10, which names nothing of Ingot's. They work on host pointers.

#include <NvInferPlugin.h>

#include <algorithm>
#include <cstring>

using namespace nvinfer1;

namespace {

/// Adds `offset` times the channel's number, and the number of this object's earlier runs. It accepts one format only.
class AddChannel final : public IPluginV2DynamicExt {
 public:
  struct State {
    float offset;
    TensorFormat format;
    int64_t widest;  // From the profile, so it exists only if the build configures the plugin before serialising it.
  };

  explicit AddChannel(State state) : state_(state) {}

  const char* getPluginType() const noexcept override { return "AddChannel"; }
  const char* getPluginVersion() const noexcept override { return "2"; }
  int32_t getNbOutputs() const noexcept override { return 1; }
  DataType getOutputDataType(int32_t, const DataType* types, int32_t) const noexcept override { return types[0]; }
  DimsExprs getOutputDimensions(int32_t, const DimsExprs* inputs, int32_t, IExprBuilder&) noexcept override {
    return inputs[0];
  }
  bool supportsFormatCombination(int32_t at, const PluginTensorDesc* all, int32_t, int32_t) noexcept override {
    return all[at].type == DataType::kFLOAT && all[at].format == state_.format;
  }
  void configurePlugin(const DynamicPluginTensorDesc* in, int32_t, const DynamicPluginTensorDesc*,
                       int32_t) noexcept override {
    if (state_.widest == 0) state_.widest = in->max.d[3];
  }
  size_t getWorkspaceSize(const PluginTensorDesc*, int32_t, const PluginTensorDesc*, int32_t) const noexcept override {
    return 0;
  }

  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc*, const void* const* inputs, void* const* outputs,
                  void*, cudaStream_t) noexcept override {
    const int64_t channels = in->dims.d[1], area = in->dims.d[2] * in->dims.d[3];
    const int64_t vector = state_.format == TensorFormat::kCHW2 ? 2 : state_.format == TensorFormat::kHWC8 ? 8 : 1;
    for (int64_t at = 0; at < (channels + vector - 1) / vector * vector * area; ++at) {
      const int64_t channel = at / (area * vector) * vector + at % vector;
      static_cast<float*>(outputs[0])[at] = static_cast<const float*>(inputs[0])[at] + state_.offset * channel + runs_;
    }
    ++runs_;
    return is_initialized_ && state_.widest == 7 ? 0 : 1;
  }

  int32_t initialize() noexcept override { return is_initialized_ = true, 0; }
  void terminate() noexcept override {}
  size_t getSerializationSize() const noexcept override { return sizeof(state_); }
  void serialize(void* buffer) const noexcept override { std::memcpy(buffer, &state_, sizeof(state_)); }
  IPluginV2DynamicExt* clone() const noexcept override { return new (std::nothrow) AddChannel(state_); }
  void destroy() noexcept override { delete this; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }

 private:
  State state_;
  bool is_initialized_ = false;
  float runs_ = 0;
};

class AddChannelCreator final : public IPluginCreator {
 public:
  const char* getPluginName() const noexcept override { return "AddChannel"; }
  const char* getPluginVersion() const noexcept override { return "2"; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &all_; }
  IPluginV2* createPlugin(const char*, const PluginFieldCollection* given) noexcept override {
    return new (std::nothrow)
        AddChannel({*static_cast<const float*>(given->fields[0].data),
                    static_cast<TensorFormat>(*static_cast<const int32_t*>(given->fields[1].data)), 0});
  }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t length) noexcept override {
    AddChannel::State state = {};
    std::memcpy(&state, data, length);
    return new (std::nothrow) AddChannel(state);
  }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }

 private:
  PluginField fields_[2] = {{"offset", nullptr, PluginFieldType::kFLOAT32, 1},
                            {"format", nullptr, PluginFieldType::kINT32, 1}};
  PluginFieldCollection all_ = {2, fields_};
};

/// The elements above `least`, up to as many as its shape input says, and their count. Once loaded, it cannot build.
class Above final : public IPluginV3, public IPluginV3OneCore, public IPluginV3OneBuild, public IPluginV3OneRuntime {
 public:
  Above(float least, TensorRTPhase phase) : least_(least), phase_(phase) {}

  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kCORE) return static_cast<IPluginV3OneCore*>(this);
    if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
    return phase_ == TensorRTPhase::kBUILD ? static_cast<IPluginV3OneBuild*>(this) : nullptr;
  }
  IPluginV3* clone() noexcept override { return new (std::nothrow) Above(least_, phase_); }
  IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
  const char* getPluginName() const noexcept override { return "Above"; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  const char* getPluginNamespace() const noexcept override { return ""; }

  int32_t getNbOutputs() const noexcept override { return 2; }
  int32_t configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                          int32_t) noexcept override {
    return 0;
  }
  int32_t getOutputDataTypes(DataType* outputs, int32_t, const DataType*, int32_t) const noexcept override {
    return outputs[0] = DataType::kFLOAT, outputs[1] = DataType::kINT32, 0;
  }
  int32_t getOutputShapes(const DimsExprs* inputs, int32_t, const DimsExprs* values, int32_t, DimsExprs* outputs,
                          int32_t, IExprBuilder& builder) noexcept override {
    const IDimensionExpr& most = *builder.operation(DimensionOperation::kMIN, *inputs->d[0], *values->d[0]);
    outputs[0] = {1, {builder.declareSizeTensor(1, most, most)}};
    outputs[1] = {0, {}};
    return 0;
  }
  bool supportsFormatCombination(int32_t at, const DynamicPluginTensorDesc* all, int32_t, int32_t) noexcept override {
    return all[at].desc.type != DataType::kHALF;
  }

  int32_t onShapeChange(const PluginTensorDesc*, int32_t, const PluginTensorDesc*, int32_t) noexcept override {
    return 0;
  }
  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc* out, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t) noexcept override {
    int32_t& count = *static_cast<int32_t*>(outputs[1]) = 0;
    for (const float *x = static_cast<const float*>(inputs[0]), *end = x + in->dims.d[0]; x != end; ++x) {
      if (*x > least_ && count < out->dims.d[0]) static_cast<float*>(outputs[0])[count++] = *x;
    }
    return 0;
  }
  const PluginFieldCollection* getFieldsToSerialize() noexcept override { return &all_; }

 private:
  float least_;
  TensorRTPhase phase_;
  PluginField field_ = {"least", &least_, PluginFieldType::kFLOAT32, 1};
  PluginFieldCollection all_ = {1, &field_};
};

class AboveCreator final : public IPluginCreatorV3One {
 public:
  const char* getPluginName() const noexcept override { return "Above"; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  const char* getPluginNamespace() const noexcept override { return ""; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &all_; }
  IPluginV3* createPlugin(const char*, const PluginFieldCollection* given, TensorRTPhase phase) noexcept override {
    return new (std::nothrow) Above(*static_cast<const float*>(given->fields[0].data), phase);
  }

 private:
  PluginField field_ = {"least", nullptr, PluginFieldType::kFLOAT32, 1};
  PluginFieldCollection all_ = {1, &field_};
};

}  // namespace

REGISTER_TENSORRT_PLUGIN(AddChannelCreator);

extern "C" TENSORRTAPI IPluginCreatorInterface* const* getCreators(int32_t& count) {
  static AboveCreator creator;
  static IPluginCreatorInterface* const creators[] = {&creator};
  count = 1;
  return creators;
}
