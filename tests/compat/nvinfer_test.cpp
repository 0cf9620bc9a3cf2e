#include <NvOnnxParser.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "api/helpers.h"
#include "base/io/file.h"
#include "network/serialize.h"

namespace ingot::test {
namespace {

namespace nv = nvinfer1;
using testing::ElementsAre;
using testing::HasSubstr;

class KeptErrors : public nv::ILogger {
 public:
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) text += message;
  }
  std::string take() { return std::exchange(text, {}); }

 private:
  std::string text;
};

class NvInfer : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    setenv("INGOT_DEVICE", "cpu", 1);
    config->setBuilderOptimizationLevel(0);
  }

  bool parse(const Network& model) {
    const std::vector<std::byte> bytes = model.to_bytes();
    return parser->parse(bytes.data(), bytes.size());
  }
  /// For the model that was parsed.
  bool start() {
    engine.reset(builder->buildEngineWithConfig(*network, *config));
    if (engine) context.reset(engine->createExecutionContext());
    return engine != nullptr;
  }
  void add_profile(int least, int most) {
    nv::IOptimizationProfile* profile = builder->createOptimizationProfile();
    config->addOptimizationProfile(profile);
    profile->setDimensions("x", nv::OptProfileSelector::kMIN, nv::Dims2(least, 2));
    profile->setDimensions("x", nv::OptProfileSelector::kOPT, nv::Dims2(least, 2));
    profile->setDimensions("x", nv::OptProfileSelector::kMAX, nv::Dims2(most, 2));
  }
  int run_program(const std::string& words) const { return std::system((own_folder() + "/nvinfer_" + words).c_str()); }

  std::unique_ptr<KeptErrors> logger = std::make_unique<KeptErrors>();
  std::unique_ptr<nv::IBuilder> builder{nv::createInferBuilder(*logger)};
  std::unique_ptr<nv::INetworkDefinition> network{builder->createNetworkV2(1)};
  std::unique_ptr<nvonnxparser::IParser> parser{nvonnxparser::createParser(*network, *logger)};
  std::unique_ptr<nv::IBuilderConfig> config{builder->createBuilderConfig()};
  std::unique_ptr<nv::ICudaEngine> engine;
  std::unique_ptr<nv::IExecutionContext> context;
};

bool runs_dense_layer(nv::IExecutionContext& context) {
  Tensor x = dense_input();
  Tensor y(DataType::float32, {2, 3});
  void* const bindings[] = {x.raw_data(), y.raw_data()};
  return context.execute(2, bindings) && close_to(y, dense_output());
}

TEST_F(NvInfer, ProgramsInBothStylesRun) {
  std::vector<float> weights;
  for (int at = 0; at < 32 * 16; ++at) weights.push_back(static_cast<float>((at / 16 + 2 * (at % 16)) % 5 - 2) / 8);
  Network model;
  model.add_input("x", DataType::float32, {"batch", 32});
  model.add_constant("weights", Tensor::from<float>({32, 16}, weights));
  model.add_node("MatMul", {"x", "weights"}, {"y"});
  model.mark_output("y");
  model.save(folder + "/dense.onnx");
  EXPECT_EQ(run_program("style_8 " + folder + "/dense.onnx"), 0);
  EXPECT_EQ(run_program("style_10 " + folder + "/dense.onnx " + folder + "/dense.engine"), 0);
  EXPECT_EQ(run_program("eight_threads " + folder + "/dense.engine"), 0);
}

TEST(NvInferObjects, GoInAnyOrder) {
  setenv("INGOT_DEVICE", "cpu", 1);
  const std::vector<std::byte> model = example::dense_layer().to_bytes();
  std::vector<int> order(5);
  std::iota(order.begin(), order.end(), 0);
  do {
    auto logger = std::make_unique<KeptErrors>();
    nv::IBuilder* builder = nv::createInferBuilder(*logger);
    nv::INetworkDefinition* network = builder->createNetworkV2(1);
    nvonnxparser::IParser* parser = nvonnxparser::createParser(*network, *logger);
    const std::unique_ptr<nv::IBuilderConfig> config(builder->createBuilderConfig());
    config->setBuilderOptimizationLevel(0);
    ASSERT_TRUE(parser->parse(model.data(), model.size()));
    nv::ICudaEngine* engine = builder->buildEngineWithConfig(*network, *config);
    const std::unique_ptr<nv::IExecutionContext> context(engine->createExecutionContext());
    nv::detail::Owned* const objects[] = {builder, network, parser, engine};
    for (const int next : order) {
      next == 4 ? logger.reset() : objects[next]->destroy();
      ASSERT_FALSE(context->setInputShape("an error to log", {}));
      ASSERT_STREQ(context->getEngine().getIOTensorName(1), "y");
      ASSERT_TRUE(runs_dense_layer(*context));
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(NvInfer, ParseBuildsItsBytesWithTheExternalDataBesideThePath) {
  const std::vector<std::byte> whole = example::dense_layer().to_bytes();
  std::string weights;
  const std::string bytes = onnx::write_model(
      onnx::read_model({reinterpret_cast<const char*>(whole.data()), whole.size()}), [&](const Tensor& tensor) {
        const onnx::ExternalData place = {"weights", weights.size(), tensor.byte_count()};
        weights += Bytes::of(tensor).text();
        return place;
      });
  write_file(folder + "/weights", weights);
  write_file(folder + "/model.onnx", "another model");
  EXPECT_FALSE(parser->parse(bytes.data(), bytes.size()));
  ASSERT_TRUE(parser->parse(bytes.data(), bytes.size(), (folder + "/model.onnx").c_str()));
  ASSERT_TRUE(start());
  EXPECT_TRUE(runs_dense_layer(*context));
}

TEST_F(NvInfer, YoloV3ForRelease7RunsWithItsPlugins) {
  EXPECT_EQ(run_program("yolov3_7"), 0);
}

TEST_F(NvInfer, PluginsWithOneFormatAreConfiguredClonedAndReleased) {
  EXPECT_EQ(run_program("old_plugins_7"), 0);
}

TEST_F(NvInfer, Release8HasNeitherWideDimensionsNorInt64) {
  Network model;
  model.add_input("x", DataType::float32, {"rows", "columns"});
  model.mark_output(model.apply("Shape", {"x"}));
  ASSERT_TRUE(parse(model) && start());
  const int sizes[] = {2, 1};
  nv::Dims dims = {2, {}};
  std::memcpy(dims.d, sizes, sizeof(sizes));
  float x[2] = {};
  int32_t y[] = {-1, -1, -1, -1};
  void* const bindings[] = {x, y};
  ASSERT_TRUE(context->setBindingDimensions(0, dims) && context->executeV2(bindings));
  EXPECT_THAT(y, ElementsAre(2, 1, -1, -1));
}

TEST_F(NvInfer, AParserAndAProfileOutliveTheirMakers) {
  add_profile(1, 4);
  builder.reset(nv::createInferBuilder(*logger));
  ASSERT_TRUE(parse(example::dense_layer()) && start());
  EXPECT_EQ(engine->getProfileShape("x", 0, nv::OptProfileSelector::kMAX).d[0], 4);
  network.reset();
  EXPECT_FALSE(parse(example::dense_layer()));
  EXPECT_THAT(logger->take(), HasSubstr("holds a model already"));
}

TEST_F(NvInfer, EachProfileHasItsRangeAndItsBindings) {
  add_profile(3, 4);
  add_profile(2, 2);
  ASSERT_TRUE(parse(example::dense_layer()) && start());
  EXPECT_EQ(engine->getProfileDimensions(2, 1, nv::OptProfileSelector::kMAX).d[0], 2);
  EXPECT_EQ(engine->getBindingIndex("y [profile 1]"), 3);
  EXPECT_TRUE(context->setInputShape("x", nv::Dims2(4, 2)));
  EXPECT_FALSE(context->setInputShape("x", nv::Dims2(2, 2)));
  EXPECT_THAT(logger->take(), HasSubstr("outside the range 3 to 4"));
  EXPECT_EQ(context->getTensorShape("y").d[0], 4);
  EXPECT_EQ(context->getTensorStrides("y").d[0], 3);

  Tensor x = dense_input();
  Tensor y(DataType::float32, {2, 3});
  void* const bindings[] = {nullptr, nullptr, x.raw_data(), y.raw_data()};
  ASSERT_TRUE(context->setOptimizationProfile(1) && context->executeV2(bindings));
  EXPECT_TRUE(close_to(y, dense_output()));
}

TEST_F(NvInfer, MistakesAreLoggedAndChangeNothing) {
  const auto logged = [&](bool result, const char* words) {
    EXPECT_FALSE(result);
    EXPECT_THAT(logger->take(), HasSubstr(words));
  };
  logged(start(), "the network is empty");
  logged(parser->parse("no model", 8), "ONNX");
  ASSERT_EQ(parser->getNbErrors(), 1);
  EXPECT_EQ(parser->getError(0)->code(), nvonnxparser::ErrorCode::kMODEL_DESERIALIZE_FAILED);
  logged(network->getInput(0), "no such tensor");
  logged(std::unique_ptr<nv::IRuntime>(nv::createInferRuntime(*logger))->deserializeCudaEngine("ftrt", 4), "engine");
  logged(getPluginRegistry()->loadLibrary("absent.so"), "absent.so");

  ASSERT_TRUE(parse(example::dense_layer()) && start());
  logged(engine->getIOTensorName(2), "no binding 2");
  logged(context->setBindingDimensions(-1, nv::Dims2(1, 2)), "no binding -1");
  logged(context->setTensorAddress(nullptr, nullptr), "no input or output");
  logged(context->setInputShape("y", nv::Dims2(1, 3)), "is an output");
  logged(context->setInputShape("x", nv::Dims2(-1, 2)), "outside the range");
  logged(context->setInputShape("x", nv::Dims64{9, {}}), "9 axes");
  logged(context->enqueueV3(nullptr), "was given no shape");
  logged(context->executeV2(nullptr), "bindings are null");
  float x[2] = {};
  void* const without_output[] = {x, nullptr};
  logged(context->execute(1, without_output), "has no address");
  EXPECT_TRUE(runs_dense_layer(*context));
  EXPECT_EQ(logger->take(), "");
}

TEST_F(NvInfer, NeedAGpuUnlessTheCpuIsNamed) {
  setenv("INGOT_DEVICE", "cuda:99", 1);
  EXPECT_FALSE(parse(example::dense_layer()) && start());
  EXPECT_THAT(logger->take(), HasSubstr("cuda:99"));
}

TEST_F(NvInfer, TensorsTakeOtherTypesAndFixedSizes) {
  ASSERT_TRUE(parse(example::dense_layer()));
  network->getInput(0)->setDimensions(nv::Dims2(1, 2));
  network->getInput(0)->setType(nv::DataType::kINT32);
  ASSERT_TRUE(start());
  EXPECT_EQ(engine->getTensorShape("y").d[0], 1);
  int32_t x[] = {0, 3};
  float y[3] = {};
  void* const bindings[] = {x, y};
  EXPECT_TRUE(context->execute(4, bindings));
  EXPECT_THAT(y, ElementsAre(12, 5, 18));
  EXPECT_THAT(logger->take(), HasSubstr("the batch of 4 is ignored"));
}

TEST_F(NvInfer, SizesThatDependOnDataReachAnAddressOrAnAllocator) {
  Network model;
  model.add_input("x", DataType::float32, {4});
  model.add_node("NonZero", {"x"}, {"where"});
  model.mark_output("where");
  ASSERT_TRUE(parse(model) && start());
  EXPECT_EQ(context->getTensorShape("where").d[1], -1);
  EXPECT_EQ(context->getMaxOutputSize("where"), 4 * sizeof(int32_t));
  float x[] = {0, 5, 0, 7};
  int32_t where[] = {-1, -1, -1, -1};
  void* const bindings[] = {x, where};
  ASSERT_TRUE(context->executeV2(bindings));
  EXPECT_THAT(where, ElementsAre(1, 3, -1, -1));
  EXPECT_EQ(context->getTensorShape("where").d[1], 2);

  struct : nv::IOutputAllocator {
    void* reallocateOutput(const char* /*name*/, void* /*current*/, uint64_t size,
                           uint64_t /*alignment*/) noexcept override {
      values.resize(size / sizeof(int32_t));
      return values.data();
    }
    void notifyShape(const char* /*name*/, const nv::Dims& dims) noexcept override { count = dims.d[1]; }
    std::vector<int32_t> values;
    int64_t count = 0;
  } allocator;
  x[0] = 1;
  ASSERT_TRUE(context->setOutputAllocator("where", &allocator) && context->enqueueV3(nullptr));
  EXPECT_THAT(allocator.values, ElementsAre(0, 1, 3));
  EXPECT_EQ(allocator.count, 3);
}

TEST_F(NvInfer, AMonitorCancelsTheBuild) {
  struct : nv::IProgressMonitor {
    void phaseStart(const char* /*phase*/, const char* /*parent*/, int32_t /*steps*/) noexcept override { ++open; }
    bool stepComplete(const char* /*phase*/, int32_t /*step*/) noexcept override { return open != 1; }
    void phaseFinish(const char* /*phase*/) noexcept override { --open; }
    int open = 0;
  } monitor;
  config->setProgressMonitor(&monitor);
  EXPECT_FALSE(parse(example::dense_layer()) && start());
  EXPECT_THAT(logger->take(), HasSubstr("cancelled"));
  EXPECT_EQ(monitor.open, 0);
}

TEST_F(NvInfer, AnInspectorDescribesTheSteps) {
  ASSERT_TRUE(parse(example::dense_layer()) && start());
  const std::unique_ptr<nv::IEngineInspector> inspector(engine->createEngineInspector());
  EXPECT_EQ(inspector->getLayerInformation(engine->getNbLayers(), nv::LayerInformationFormat::kJSON), nullptr);
  engine.reset();
  EXPECT_THAT(inspector->getLayerInformation(0, nv::LayerInformationFormat::kONELINE),
              HasSubstr("Layer(matmul): sums"));
  EXPECT_THAT(inspector->getEngineInformation(nv::LayerInformationFormat::kJSON),
              HasSubstr(R"("Bindings": ["x", "y"])"));
}

}  // namespace
}  // namespace ingot::test
