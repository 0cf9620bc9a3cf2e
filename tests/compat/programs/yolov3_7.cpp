// YOLOv3 as a program for release 7 builds it: in code, with an implicit batch, an IPlugin for its leaky ReLU and an
// IPluginV2IOExt for its upsampling. It is an eighth as wide, with one block in each stage. Each layer is also computed
// in plain loops, to check the engine. The plugins work on the host, so that this needs no nvcc.

#include <NvInfer.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <random>
#include <string>

using namespace nvinfer1;
using Floats = std::vector<float>;

constexpr int batch = 2;
static_assert(NV_TENSORRT_VERSION == 7203 && sizeof(Dims::d) == 8 * sizeof(int), "this is release 7");

#define REQUIRE(holds) ((holds) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #holds), std::exit(1)))

struct Logger : ILogger {
  void log(Severity severity, const char* message) override {
    if (severity <= Severity::kWARNING) problems += message;
  }
  std::string problems;
};

int volume(const Dims& dims) {
  return dims.d[0] * dims.d[1] * dims.d[2];
}

Floats download(const void* data, int count, cudaStream_t stream) {
  Floats values(count);
  cudaMemcpyAsync(values.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  return values;
}

int upload(void* data, const Floats& values, cudaStream_t stream) {
  cudaMemcpyAsync(data, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice, stream);
  return cudaStreamSynchronize(stream);
}

Floats leaky(Floats values) {
  for (float& value : values) value *= value < 0 ? 0.1F : 1;
  return values;
}

Floats doubled(const Floats& x, size_t width) {
  Floats y(4 * x.size());
  for (size_t at = 0; at < y.size(); ++at) y[at] = x[at / (4 * width) * width + at % (2 * width) / 2];
  return y;
}

struct LeakyRelu : IPlugin {
  int getNbOutputs() const override { return 1; }
  Dims getOutputDimensions(int, const Dims* inputs, int) override { return inputs[0]; }
  void configure(const Dims* inputs, int, const Dims*, int, int) override { count = volume(inputs[0]); }
  int initialize() override { return 0; }
  void terminate() override {}
  size_t getWorkspaceSize(int) const override { return 0; }
  int enqueue(int size, const void* const* inputs, void** outputs, void*, cudaStream_t stream) override {
    return upload(outputs[0], leaky(download(inputs[0], size * count, stream)), stream);
  }
  size_t getSerializationSize() override { return sizeof(count); }
  void serialize(void* buffer) override { std::memcpy(buffer, &count, sizeof(count)); }

  int count = 0;
};

struct Factory : IPluginFactory {
  IPlugin* createPlugin(const char*, const void* data, size_t length) override {
    plugins.emplace_back();
    std::memcpy(&plugins.back().count, data, length);
    return &plugins.back();
  }
  std::deque<LeakyRelu> plugins;
};

struct Upsample : IPluginV2IOExt {
  const char* getPluginType() const override { return "Upsample"; }
  const char* getPluginVersion() const override { return "1"; }
  int getNbOutputs() const override { return 1; }
  Dims getOutputDimensions(int, const Dims* in, int) override { return DimsCHW(in->d[0], 2 * in->d[1], 2 * in->d[2]); }
  DataType getOutputDataType(int, const DataType*, int) const override { return DataType::kFLOAT; }
  bool supportsFormatCombination(int at, const PluginTensorDesc* all, int, int) const override {
    return all[at].type == DataType::kFLOAT && all[at].format == TensorFormat::kLINEAR;
  }
  void configurePlugin(const PluginTensorDesc* inputs, int, const PluginTensorDesc*, int) override {
    dims = inputs->dims;
  }
  int initialize() override { return 0; }
  void terminate() override {}
  size_t getWorkspaceSize(int) const override { return 0; }
  int enqueue(int size, const void* const* inputs, void** outputs, void*, cudaStream_t stream) override {
    return upload(outputs[0], doubled(download(inputs[0], size * volume(dims), stream), dims.d[2]), stream);
  }
  size_t getSerializationSize() const override { return sizeof(dims); }
  void serialize(void* buffer) const override { std::memcpy(buffer, &dims, sizeof(dims)); }
  void destroy() override { delete this; }
  IPluginV2Ext* clone() const override { return new Upsample(*this); }
  void setPluginNamespace(const char*) override {}
  const char* getPluginNamespace() const override { return ""; }

  Dims dims = {};
};

struct UpsampleCreator : IPluginCreator {
  const char* getPluginName() const override { return "Upsample"; }
  const char* getPluginVersion() const override { return "1"; }
  const PluginFieldCollection* getFieldNames() override { return nullptr; }
  IPluginV2* createPlugin(const char*, const PluginFieldCollection*) override { return new Upsample; }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t length) override {
    auto* plugin = new Upsample;
    std::memcpy(&plugin->dims, data, length);
    return plugin;
  }
  void setPluginNamespace(const char*) override {}
  const char* getPluginNamespace() const override { return ""; }
};
REGISTER_TENSORRT_PLUGIN(UpsampleCreator);

/// A tensor, and what it should hold.
struct Value {
  ITensor* tensor;
  Floats expected;
};

struct Yolo {
  Weights random(int count, float mean, float deviation) {
    weights.emplace_back(count);
    for (float& value : weights.back()) value = std::normal_distribution<float>(mean, deviation)(generator);
    return {DataType::kFLOAT, weights.back().data(), count};
  }

  Value convolve(const Value& x, int maps, int size, int stride) {
    const Dims in = x.tensor->getDimensions();
    const int depth = in.d[0] * size * size, side = in.d[1], small = side / stride;
    IConvolutionLayer* layer = network->addConvolution(*x.tensor, maps, DimsHW{size, size},
                                                       random(maps * depth, 0, std::sqrt(2.0F / depth)), {});
    layer->setStride(DimsHW{stride, stride});
    layer->setPadding(DimsHW{size / 2, size / 2});
    Floats y(batch * maps * small * small);
    for (int at = 0; at < static_cast<int>(y.size()); ++at) {
      const int image = at / (maps * small * small), map = at / (small * small) % maps;
      for (int tap = 0; tap < depth; ++tap) {
        const int row = at / small % small * stride + tap / size % size - size / 2;
        const int column = at % small * stride + tap % size - size / 2;
        if (row < 0 || row >= side || column < 0 || column >= side) continue;
        y[at] += weights.back()[map * depth + tap] *
                 x.expected[((image * in.d[0] + tap / (size * size)) * side + row) * side + column];
      }
    }
    return {layer->getOutput(0), y};
  }

  Value conv(const Value& input, int maps, int size, int stride = 1) {
    Value x = convolve(input, maps, size, stride);
    const Weights shift = random(maps, 0, 0.1F), scale = random(maps, 1, 0.1F);
    for (size_t at = 0, area = x.expected.size() / batch / maps; at < x.expected.size(); ++at) {
      x.expected[at] = x.expected[at] * weights.back()[at / area % maps] + weights.end()[-2][at / area % maps];
    }
    ITensor* scaled = network->addScale(*x.tensor, ScaleMode::kCHANNEL, shift, scale, {})->getOutput(0);
    activations.emplace_back();
    IPluginLayer* layer = network->addPlugin(&scaled, 1, activations.back());
    layer->setName(("leaky_" + std::to_string(activations.size())).c_str());
    return {layer->getOutput(0), leaky(x.expected)};
  }

  Value stage(const Value& input, int maps) {
    const Value x = conv(input, maps, 3, 2);
    Value y = conv(conv(x, maps / 2, 1), maps, 3);
    for (size_t at = 0; at < y.expected.size(); ++at) y.expected[at] += x.expected[at];
    return {network->addElementWise(*x.tensor, *y.tensor, ElementWiseOperation::kSUM)->getOutput(0), y.expected};
  }

  Value route(const Value& coarse, int maps, const Value& skip) {
    Value x = conv(coarse, maps, 1);
    IPluginV2* plugin = getPluginRegistry()->getPluginCreator("Upsample", "1")->createPlugin("upsample", nullptr);
    ITensor* const parts[] = {network->addPluginV2(&x.tensor, 1, *plugin)->getOutput(0), skip.tensor};
    plugin->destroy();
    const Floats sources[] = {doubled(x.expected, x.tensor->getDimensions().d[2]), skip.expected};
    Floats joined;
    for (int image = 0; image < batch; ++image) {
      for (const Floats& part : sources)
        joined.insert(joined.end(), part.data() + image * part.size() / batch,
                      part.data() + (image + 1) * part.size() / batch);
    }
    return {network->addConcatenation(parts, 2)->getOutput(0), joined};
  }

  Value detect(const Value& input, int maps) {
    Value x = conv(conv(conv(input, maps, 1), 2 * maps, 3), maps, 1);
    outputs.push_back(convolve(conv(x, 2 * maps, 3), 255, 1, 1));
    network->markOutput(*outputs.back().tensor);
    return x;
  }

  explicit Yolo(INetworkDefinition* definition) : network(definition) {
    random(batch * 3 * 32 * 32, 0, 1);
    const Value image = {network->addInput("data", DataType::kFLOAT, DimsCHW(3, 32, 32)), weights.front()};
    const Value at_8 = stage(stage(stage(conv(image, 4, 3), 8), 16), 32), at_16 = stage(at_8, 64);
    detect(route(detect(route(detect(stage(at_16, 128), 64), 32, at_16), 32), 16, at_8), 16);
  }

  bool matches(IExecutionContext& context) const {
    void* bindings[4] = {};
    for (int at = 0; at < 4; ++at)
      cudaMalloc(&bindings[at], batch * volume(context.getEngine().getBindingDimensions(at)) * sizeof(float));
    upload(bindings[0], weights.front(), nullptr);
    bool is_close = context.execute(batch, bindings);
    for (int at = 0; is_close && at < 3; ++at) {
      const Floats& expected = outputs[at].expected;
      const Floats found = download(bindings[at + 1], static_cast<int>(expected.size()), nullptr);
      for (size_t i = 0; i < found.size(); ++i) is_close &= std::abs(found[i] - expected[i]) < 1e-3F;
    }
    for (void* address : bindings) cudaFree(address);
    return is_close;
  }

  INetworkDefinition* network;
  std::mt19937 generator;
  std::deque<Floats> weights;  // The first is the images.
  std::deque<LeakyRelu> activations;
  std::vector<Value> outputs;
};

int main() {
  Logger logger;
  IBuilder* builder = createInferBuilder(logger);
  IBuilderConfig* config = builder->createBuilderConfig();
  Yolo yolo(builder->createNetwork());
  builder->setMaxBatchSize(4);
  config->setBuilderOptimizationLevel(0);
  config->clearFlag(BuilderFlag::kTF32);
  ICudaEngine* built = builder->buildEngineWithConfig(*yolo.network, *config);
  std::fputs(logger.problems.c_str(), stderr);
  REQUIRE(built != nullptr && built->getMaxBatchSize() == 4 && logger.problems.empty());
  IExecutionContext* context = built->createExecutionContext();
  REQUIRE(yolo.matches(*context));

  // The program frees its plugins too early, which crashes TensorRT.
  yolo.activations.clear();
  REQUIRE(!yolo.matches(*context));
  REQUIRE(logger.problems.find("destroyed the IPlugin of \"leaky_1\"") != std::string::npos);

  IHostMemory* saved = built->serialize();
  IRuntime* runtime = createInferRuntime(logger);
  REQUIRE(runtime->deserializeCudaEngine(saved->data(), saved->size(), nullptr) == nullptr);
  Factory factory;
  ICudaEngine* loaded = runtime->deserializeCudaEngine(saved->data(), saved->size(), &factory);
  IExecutionContext* other = loaded->createExecutionContext();
  REQUIRE(yolo.matches(*other));
  for (detail::Owned* object :
       std::vector<detail::Owned*>{other, loaded, runtime, saved, context, built, yolo.network, config, builder})
    object->destroy();
}
