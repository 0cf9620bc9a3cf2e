// Files that release 0.1.0 wrote, by fixtures/write_fixtures.py, keep their meaning.

#include <algorithm>
#include <cmath>

#include "base/io/file.h"
#include "helpers.h"

namespace ingot::test {
namespace {

constexpr int64_t model_width = 32;

/// The weights and samples of write_fixtures.py.
Tensor fixture_pattern(int64_t rows, int64_t step, float scale = 1) {
  Tensor tensor(DataType::float32, {rows, model_width});
  for (int64_t at = 0; at < tensor.element_count(); ++at) {
    tensor.data<float>()[at] = scale * static_cast<float>(at * step % 17 - 8) / 8;
  }
  return tensor;
}

Tensor plain_matmul(const Tensor& a, const Tensor& b) {
  Tensor result(DataType::float32, a.shape());
  for (int64_t at = 0; at < result.element_count(); ++at) {
    const int64_t row = at / model_width, column = at % model_width;
    float sum = 0;
    for (int64_t k = 0; k < model_width; ++k) {
      sum += a.data<float>()[row * model_width + k] * b.data<float>()[k * model_width + column];
    }
    result.data<float>()[at] = sum;
  }
  return result;
}

class ReleasedFiles : public InFolder {
 protected:
  static std::string path_of(const char* ending) { return own_folder() + "/fixtures/release_0_1_" + ending; }

  Engine load(const char* ending) {
    const auto logger = [this](Severity severity, const std::string& message) {
      if (severity == Severity::warning && !message.starts_with("rebuilding the engine")) warnings.push_back(message);
    };
    return Engine::load(path_of(ending), {.device = example::device(), .logger = logger});
  }

  Engine build_int8(const std::string& cache) const {
    Network network;
    network.add_input("x", DataType::float32, {4, model_width});
    network.add_constant("w1", w1);
    network.add_constant("w2", w2);
    network.add_node("MatMul", {"x", "w1"}, {"hidden"});
    network.add_node("Relu", {"hidden"}, {"active"});
    network.add_node("MatMul", {"active", "w2"}, {"y"});
    network.mark_output("y");
    BuildOptions options = quick_options();
    options.precision = Precision::int8;
    options.calibration.cache = cache;
    return build(network, options);
  }

  /// The relative L2 error, on an input like the samples but not among them.
  double error_of(const Engine& engine, float scale = 1) const {
    const Tensor x = fixture_pattern(4, 11, scale);
    Tensor hidden = plain_matmul(x, w1);
    for (float& value : std::span(hidden.data<float>(), hidden.element_count())) value = std::max(value, 0.0F);
    const Tensor expected = plain_matmul(hidden, w2), actual = engine.run({{"x", x}}).at("y");
    double error = 0, norm = 0;
    for (int64_t at = 0; at < expected.element_count(); ++at) {
      error += std::pow(actual.data<float>()[at] - expected.data<float>()[at], 2);
      norm += std::pow(expected.data<float>()[at], 2);
    }
    return std::sqrt(error / norm);
  }

  Tensor w1 = fixture_pattern(model_width, 5);
  Tensor w2 = fixture_pattern(model_width, 7, 1.0F / 64);
  std::vector<std::string> warnings;
};

TEST_F(ReleasedFiles, AnFp16EngineKeepsTheLayersThatItsSamplesPutInFp32) {
  EXPECT_LT(error_of(load("fp16.ingot"), 30000), 2e-3);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(ReleasedFiles, AnInt8EngineKeepsItsRanges) {
  const Engine engine = load("int8.ingot");
  EXPECT_LT(error_of(engine), 0.03);
  EXPECT_GT(error_of(engine, 4), 0.3) << "inputs beyond the calibrated range are clipped";
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(ReleasedFiles, ACalibrationCacheWithChannelLinesBuildsTheSameEngine) {
  const std::string cache(read_file(path_of("int8.cache")).text());
  ASSERT_THAT(cache, testing::AllOf(testing::HasSubstr("\nbounds "), testing::HasSubstr("\nmeans ")));
  const Engine engine = build_int8(cache);
  EXPECT_LT(error_of(engine), 0.03);
  EXPECT_EQ(error_of(engine), error_of(load("int8.ingot")));
}

}  // namespace
}  // namespace ingot::test
