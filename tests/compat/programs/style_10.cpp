// style_10 MODEL ENGINE: as written for TensorRT 10, with named tensors and smart pointers. It saves the engine.

#include <NvOnnxParser.h>

#include <memory>

#include "common.h"

static_assert(NV_TENSORRT_MAJOR == 10, "this is the branch that programs take for release 10");

namespace {

using namespace nvinfer1;

class Allocator : public IOutputAllocator {
 public:
  void* reallocateOutput(const char* /*name*/, void* /*current*/, uint64_t size,
                         uint64_t /*alignment*/) noexcept override {
    buffer = std::make_unique<Buffer>(size / sizeof(float));
    return buffer->data();
  }
  void notifyShape(const char* /*name*/, const Dims& shape) noexcept override { dims = shape; }

  std::unique_ptr<Buffer> buffer;
  Dims dims = {};
};

void buildPlan(ILogger& logger, const char* modelPath, const char* enginePath) {
  const std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
  const std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(0));
  const std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger));
  const std::vector<char> model = readFile(modelPath);
  REQUIRE(parser->parse(model.data(), model.size()) && parser->getNbErrors() == 0);

  const std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
  config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, 1U << 24);
  config->clearFlag(BuilderFlag::kTF32);
  const ITensor* input = network->getInput(0);
  for (const int64_t least : {1, 9}) {
    IOptimizationProfile* profile = builder->createOptimizationProfile();
    Dims dims = input->getDimensions();
    dims.d[0] = least;
    profile->setDimensions(input->getName(), OptProfileSelector::kMIN, dims);
    dims.d[0] = least + 7;
    profile->setDimensions(input->getName(), OptProfileSelector::kOPT, dims);
    profile->setDimensions(input->getName(), OptProfileSelector::kMAX, dims);
    REQUIRE(config->addOptimizationProfile(profile) >= 0);
  }
  const std::unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
  REQUIRE(plan);
  std::ofstream(enginePath, std::ios::binary).write(static_cast<const char*>(plan->data()), plan->size());
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 3 && getInferLibVersion() == NV_TENSORRT_VERSION);
  Logger logger;
  buildPlan(logger, argv[1], argv[2]);

  const std::vector<char> plan = readFile(argv[2]);
  const std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  const std::shared_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan.data(), plan.size()));
  REQUIRE(engine && engine->getNbIOTensors() == 2);
  const char* in = engine->getIOTensorName(0);
  const char* out = engine->getIOTensorName(1);
  REQUIRE(engine->getTensorIOMode(in) == TensorIOMode::kINPUT && engine->getTensorIOMode(out) == TensorIOMode::kOUTPUT);
  REQUIRE(engine->getTensorDataType(in) == DataType::kFLOAT && engine->getTensorShape(out).d[1] == outputWidth);

  const std::unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  cudaStream_t stream;
  CUDA(cudaStreamCreate(&stream));
  Buffer input(16 * inputWidth), output(16 * outputWidth);
  REQUIRE(context->setInputTensorAddress(in, input.data()) && context->setTensorAddress(out, output.data()));
  std::vector<float> x;
  for (const int batch : {1, 8, 8, 8, 16}) {
    REQUIRE(context->setOptimizationProfileAsync(batch > 8 ? 1 : 0, stream));
    REQUIRE(context->setInputShape(in, Dims2(batch, inputWidth)));
    x = makeValues(inputWidth * batch, static_cast<int>(x.size()));
    input.upload(x, stream);
    REQUIRE(context->enqueueV3(stream));
    REQUIRE(errorOf(output.download(volume(context->getTensorShape(out)), stream), x) < 1e-5F);
  }

  Allocator allocator;
  REQUIRE(context->setOutputAllocator(out, &allocator) && context->enqueueV3(stream));
  REQUIRE(errorOf(allocator.buffer->download(volume(allocator.dims), stream), x) < 1e-5F);
  CUDA(cudaStreamDestroy(stream));
}
