// style_8 MODEL: as written for TensorRT 8, with bindings, destroy() and a calibrator.

#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

#include <string>

#include "common.h"

using namespace nvinfer1;

namespace {

Logger gLogger;
constexpr int maxBatch = 8;

class Calibrator : public IInt8MinMaxCalibrator {
 public:
  int32_t getBatchSize() const noexcept override { return 1; }
  bool getBatch(void* bindings[], const char* names[], int32_t count) noexcept override {
    REQUIRE(count == 1 && names[0] == std::string("x"));
    if (batches == 4) return false;
    input_.upload(makeValues(inputWidth * maxBatch, batches++));
    bindings[0] = input_.data();
    return true;
  }
  const void* readCalibrationCache(size_t& length) noexcept override {
    length = cache.size();
    return cache.empty() ? nullptr : cache.data();
  }
  void writeCalibrationCache(const void* text, size_t length) noexcept override {
    cache.assign(static_cast<const char*>(text), length);
  }

  int batches = 0;
  std::string cache;

 private:
  Buffer input_{inputWidth * maxBatch};
};

ICudaEngine* buildEngine(const char* path, IInt8Calibrator* calibrator) {
  IBuilder* builder = createInferBuilder(gLogger);
  INetworkDefinition* network =
      builder->createNetworkV2(1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH));
  nvonnxparser::IParser* parser = nvonnxparser::createParser(*network, gLogger);
  REQUIRE(parser->parseFromFile(path, static_cast<int>(ILogger::Severity::kWARNING)));

  IBuilderConfig* config = builder->createBuilderConfig();
  builder->setMaxBatchSize(maxBatch);
  config->setMaxWorkspaceSize(16 << 20);
  if (builder->platformHasFastFp16()) config->setFlag(BuilderFlag::kFP16);
  if (calibrator != nullptr && builder->platformHasFastInt8()) {
    config->setFlag(BuilderFlag::kINT8);
    config->setInt8Calibrator(calibrator);
    config->setBuilderOptimizationLevel(0);  // Tuning might find so small a layer faster in floats.
  }
  IOptimizationProfile* profile = builder->createOptimizationProfile();
  const char* input = network->getInput(0)->getName();
  profile->setDimensions(input, OptProfileSelector::kMIN, Dims2(1, inputWidth));
  profile->setDimensions(input, OptProfileSelector::kOPT, Dims2(maxBatch, inputWidth));
  profile->setDimensions(input, OptProfileSelector::kMAX, Dims2(maxBatch, inputWidth));
  config->addOptimizationProfile(profile);

  ICudaEngine* built = builder->buildEngineWithConfig(*network, *config);
  REQUIRE(built);
  builder->destroy();
  network->destroy();
  parser->destroy();
  config->destroy();
  IHostMemory* plan = built->serialize();
  built->destroy();

  IRuntime* runtime = createInferRuntime(gLogger);
  ICudaEngine* engine = runtime->deserializeCudaEngine(plan->data(), plan->size(), nullptr);
  REQUIRE(engine);
  plan->destroy();
  runtime->destroy();
  return engine;
}

/// Returns the largest error.
float runEachWay(ICudaEngine* engine) {
  const int in = engine->getBindingIndex("x");
  const int out = engine->getBindingIndex("y");
  REQUIRE(engine->getNbBindings() == 2 && engine->bindingIsInput(in) && !engine->bindingIsInput(out));
  REQUIRE(engine->getBindingDataType(out) == DataType::kFLOAT && engine->getBindingDimensions(in).d[0] == -1);
  REQUIRE(engine->getProfileDimensions(in, 0, OptProfileSelector::kMAX).d[0] == maxBatch);
  IExecutionContext* context = engine->createExecutionContext();
  engine->destroy();  // Too early for TensorRT.

  Buffer input(inputWidth * maxBatch), output(outputWidth * maxBatch);
  void* buffers[2];
  buffers[in] = input.data();
  buffers[out] = output.data();
  cudaStream_t stream;
  cudaEvent_t consumed;
  CUDA(cudaStreamCreate(&stream));
  CUDA(cudaEventCreate(&consumed));
  float error = 0;
  for (int way = 0; way < 4; ++way) {
    const int batch = 2 + way;
    const std::vector<float> x = makeValues(inputWidth * batch, way);
    input.upload(x, way % 2 == 0 ? stream : nullptr);
    if (way >= 2)
      REQUIRE(context->setBindingDimensions(in, Dims2(batch, inputWidth)) && context->allInputDimensionsSpecified());
    if (way == 0) REQUIRE(context->enqueue(batch, buffers, stream, nullptr));
    if (way == 1) REQUIRE(context->execute(batch, buffers));
    if (way == 2) REQUIRE(context->enqueueV2(buffers, stream, &consumed));
    if (way == 2) CUDA(cudaEventSynchronize(consumed));
    if (way == 3) REQUIRE(context->executeV2(buffers));
    error = std::max(error, errorOf(output.download(volume(context->getBindingDimensions(out)), stream), x));
  }
  CUDA(cudaEventDestroy(consumed));
  CUDA(cudaStreamDestroy(stream));
  context->destroy();
  return error;
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 2 && initLibNvInferPlugins(&gLogger, ""));
  CUDA(cudaSetDevice(0));
  REQUIRE(runEachWay(buildEngine(argv[1], nullptr)) < 2e-3F);

  Calibrator calibrator;
  const float int8Error = runEachWay(buildEngine(argv[1], &calibrator));
  REQUIRE(int8Error > 2e-3F && int8Error < 3e-2F);
  REQUIRE(calibrator.batches == 4 && calibrator.cache.find("\nx: ") != std::string::npos);
  calibrator.batches = 0;
  REQUIRE(std::abs(runEachWay(buildEngine(argv[1], &calibrator)) - int8Error) < 1e-3F && calibrator.batches == 0);
}
