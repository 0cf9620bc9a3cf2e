// The plugin interfaces that take one type and format for all tensors: IPluginExt, IPluginV2 and IPluginV2Ext. They
// follow an LSTM, as in a text recogniser for release 7.

#include <cstring>
#include <memory>
#include <utility>

#include "common.h"

using namespace nvinfer1;

constexpr int length = 3, width = 2, maxBatch = 4;

/// Reverses the order of the `count` elements of each item, whatever their size, by way of its workspace.
template <typename Interface>
struct Reversal : Interface {
  int getNbOutputs() const override { return 1; }
  Dims getOutputDimensions(int, const Dims* inputs, int) override { return inputs[0]; }
  bool supportsFormat(DataType type, PluginFormat format) const override {
    return type == state.type && format == PluginFormat::kLINEAR;
  }
  void keep(const Dims& dims, DataType type, int batch) {
    REQUIRE(dims.nbDims == 2 && type == state.type && batch == maxBatch);
    state.count = volume(dims);
  }
  int initialize() override { return ++initialized, 0; }
  void terminate() override { --initialized; }
  size_t getWorkspaceSize(int batch) const override { return batch * state.count * bytes(); }
  int enqueue(int batch, const void* const* inputs, void** outputs, void* workspace, cudaStream_t stream) override {
    const auto kind = cudaMemcpyDeviceToDevice;
    CUDA(cudaMemcpyAsync(workspace, inputs[0], getWorkspaceSize(batch), kind, stream));
    for (size_t at = 0; at < batch * state.count; ++at) {
      const size_t from = at / state.count * state.count + state.count - 1 - at % state.count;
      CUDA(cudaMemcpyAsync(static_cast<char*>(outputs[0]) + at * bytes(),
                           static_cast<char*>(workspace) + from * bytes(), bytes(), kind, stream));
    }
    return 0;
  }
  size_t bytes() const { return state.type == DataType::kHALF ? 2 : 4; }

  struct {
    DataType type = DataType::kFLOAT;
    size_t count = 0;
  } state;
  static int initialized;
};
template <typename Interface>
int Reversal<Interface>::initialized = 0;

struct Ext : Reversal<IPluginExt>, IPluginFactory {
  void configureWithFormat(const Dims* in, int, const Dims*, int, DataType type, PluginFormat, int batch) override {
    keep(*in, type, batch);
  }
  size_t getSerializationSize() override { return sizeof(state); }
  void serialize(void* buffer) override { std::memcpy(buffer, &state, sizeof(state)); }
  IPlugin* createPlugin(const char*, const void* data, size_t size) override {
    return std::memcpy(&state, data, size), this;
  }
};

template <typename Interface, typename Self>
struct Cloned : Reversal<Interface> {
  const char* getPluginVersion() const override { return "1"; }
  size_t getSerializationSize() const override { return sizeof(this->state); }
  void serialize(void* buffer) const override { std::memcpy(buffer, &this->state, sizeof(this->state)); }
  void destroy() override { delete this; }
  Interface* clone() const override { return new Self(static_cast<const Self&>(*this)); }
  void setPluginNamespace(const char*) override {}
  const char* getPluginNamespace() const override { return ""; }

 private:
  Cloned() = default;
  friend Self;
};

struct V2 : Cloned<IPluginV2, V2> {
  const char* getPluginType() const override { return "V2"; }
  void configureWithFormat(const Dims* in, int, const Dims*, int, DataType type, PluginFormat, int batch) override {
    keep(*in, type, batch);
  }
};

struct V2Ext : Cloned<IPluginV2Ext, V2Ext> {
  const char* getPluginType() const override { return "V2Ext"; }
  DataType getOutputDataType(int, const DataType* inputs, int) const override { return inputs[0]; }
  void configurePlugin(const Dims* in, int, const Dims*, int, const DataType* types, const DataType* results,
                       const bool*, const bool*, PluginFormat, int batch) override {
    REQUIRE(*types == *results);
    keep(*in, *types, batch);
  }
  void attachToContext(cudnnContext*, cublasContext*, IGpuAllocator*) override { ++attached; }
  void detachFromContext() override { --attached; }
  static int attached;
};
int V2Ext::attached = 0;

template <typename Plugin>
struct Creator : IPluginCreator {
  const char* getPluginName() const override { return Plugin().getPluginType(); }
  const char* getPluginVersion() const override { return "1"; }
  const PluginFieldCollection* getFieldNames() override { return nullptr; }
  IPluginV2* createPlugin(const char*, const PluginFieldCollection*) override { return new Plugin; }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t size) override {
    auto* plugin = new Plugin;
    return std::memcpy(&plugin->state, data, size), plugin;
  }
  void setPluginNamespace(const char*) override {}
  const char* getPluginNamespace() const override { return ""; }
};
using V2Creator = Creator<V2>;
using V2ExtCreator = Creator<V2Ext>;
REGISTER_TENSORRT_PLUGIN(V2Creator);
REGISTER_TENSORRT_PLUGIN(V2ExtCreator);

/// With no weights and no input matrix, each gate is the input itself.
std::vector<float> lstmOf(std::vector<float> x) {
  std::vector<float> cell(x.size());
  for (size_t at = 0; at < x.size(); ++at) {
    const float gate = 1 / (1 + std::exp(-x[at]));
    cell[at] = gate * ((at / width % length == 0 ? 0 : cell[at - width]) + std::tanh(x[at]));
    x[at] = gate * std::tanh(cell[at]);
  }
  return x;
}

std::unique_ptr<IHostMemory> build(Logger& logger, DataType type) {
  const std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
  const std::unique_ptr<INetworkDefinition> network(builder->createNetwork());
  ITensor* x = network->addInput("x", DataType::kFLOAT, Dims2(length, width));
  IRNNv2Layer* lstm = network->addRNNv2(*x, 1, width, length, RNNOperation::kLSTM);
  lstm->setInputMode(RNNInputMode::kSKIP);
  const float zeros[width * width] = {};
  for (const auto gate : {RNNGateType::kINPUT, RNNGateType::kOUTPUT, RNNGateType::kFORGET, RNNGateType::kCELL}) {
    lstm->setWeightsForGate(0, gate, false, {DataType::kFLOAT, zeros, 4});
    for (const bool isW : {true, false}) lstm->setBiasForGate(0, gate, isW, {DataType::kFLOAT, zeros, width});
  }
  Ext ext;
  V2 v2;
  V2Ext v2ext;
  ext.state.type = v2.state.type = v2ext.state.type = type;
  x = lstm->getOutput(0);
  x = network->addPluginExt(&x, 1, ext)->getOutput(0);
  x = network->addPluginV2(&x, 1, v2)->getOutput(0);
  network->markOutput(*network->addPluginV2(&x, 1, v2ext)->getOutput(0));
  const std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
  config->setBuilderOptimizationLevel(0);
  builder->setMaxBatchSize(maxBatch);
  return std::unique_ptr<IHostMemory>(builder->buildSerializedNetwork(*network, *config));
}

int main() {
  Logger logger;
  for (const DataType type : {DataType::kFLOAT, DataType::kHALF}) {
    Ext factory;
    {
      const std::unique_ptr<IHostMemory> saved = build(logger, type);
      REQUIRE(saved);
      const std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
      const std::unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(saved->data(), saved->size(), &factory));
      REQUIRE(engine);
      std::vector<std::unique_ptr<IExecutionContext>> contexts;
      for (const int batch : {1, 3}) {
        const std::vector<float> values = makeValues(size_t{length} * width * batch, batch);
        std::vector<float> expected = lstmOf(values);
        for (auto item = expected.begin(); item != expected.end();) {
          const auto first = std::exchange(item, item + ptrdiff_t{length} * width);
          std::reverse(first, item);
        }
        Buffer x(values.size()), y(values.size());
        x.upload(values);
        void* bindings[] = {x.data(), y.data()};
        contexts.emplace_back(engine->createExecutionContext());
        REQUIRE(contexts.back()->execute(batch, bindings));
        const std::vector<float> found = y.download(values.size());
        for (size_t at = 0; at < found.size(); ++at) REQUIRE(std::abs(found[at] - expected[at]) < 1e-3F);
      }
      REQUIRE(Ext::initialized == 1 && V2::initialized == 2 && V2Ext::initialized == 2 && V2Ext::attached == 2);
    }
    REQUIRE(Ext::initialized == 0 && V2::initialized == 0 && V2Ext::initialized == 0 && V2Ext::attached == 0);
  }
}
