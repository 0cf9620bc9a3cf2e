#include <gmock/gmock.h>
#include <ingot/c_api.h>
#include <ingot/ingot.h>

#include <array>
#include <utility>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The message of an error that must have this code.
std::string refusal(IngotError* error, int32_t code = INGOT_ERROR_INVALID_ARGUMENT) {
  std::string message = ingot_error_message(error);
  EXPECT_EQ(ingot_error_code(error), code) << message;
  ingot_error_free(error);
  return message;
}

void succeeds(IngotError* error) {
  refusal(error, 0);
}

std::vector<int64_t> sizes(const int64_t* first, int32_t rank) {
  return {first, first + rank};
}

class CApi : public testing::Test {
 protected:
  CApi() {
    ingot::Network network;
    network.add_input("x", ingot::DataType::float32, {"rows", 2});
    network.mark_output(network.add("x", "x"), "doubled");
    network.mark_output(network.apply("NonZero", {"x"}), "places");
    model_ = network.to_bytes();
    succeeds(ingot_options_create(&options_));
    succeeds(ingot_options_set(options_, "device", "cpu"));
  }

  ~CApi() override {
    ingot_options_free(options_);
    ingot_engine_free(engine_);
    ingot_context_free(context_);
  }

  IngotError* build() {
    succeeds(ingot_options_set(options_, "--time-limit", "0"));
    return ingot_build_from_bytes(model_.data(), model_.size(), options_, &engine_);
  }

  std::vector<std::byte> model_;
  IngotOptions* options_ = nullptr;
  IngotEngine* engine_ = nullptr;
  IngotContext* context_ = nullptr;
};

TEST_F(CApi, DescribesAnEngineBuiltWithNamedOptions) {
  succeeds(ingot_options_set(options_, "shape", "x=1x2:3x2:9x2"));
  succeeds(ingot_options_set(options_, "io_types", "doubled=float16"));
  succeeds(build());
  const IngotTensorInfo* tensors = nullptr;
  size_t count = 0;
  succeeds(ingot_engine_inputs(engine_, &tensors, &count));
  ASSERT_EQ(count, 1);
  EXPECT_THAT(sizes(tensors->shape, tensors->rank), ElementsAre(-1, 2));
  EXPECT_THAT((std::array{tensors->min[0], tensors->opt[0], tensors->max[0]}), ElementsAre(1, 3, 9));
  succeeds(ingot_engine_outputs(engine_, &tensors, &count));
  ASSERT_EQ(count, 2);
  EXPECT_STREQ(tensors[0].name, "doubled");
  EXPECT_EQ(tensors[0].type, INGOT_FLOAT16);
  EXPECT_EQ(tensors[1].type, INGOT_INT64);
  int32_t device = -1;
  succeeds(ingot_engine_device(engine_, &device));
  EXPECT_EQ(device, INGOT_CPU);
}

TEST_F(CApi, AContextOutlivesItsEngineAndGivesShapesBeforeAndAfterARun) {
  succeeds(build());
  succeeds(ingot_context_create(engine_, 1, &context_));
  ingot_engine_free(std::exchange(engine_, nullptr));
  std::array<float, 4> x = {0, 1, 2, 0};
  const std::array<int64_t, 2> x_shape = {2, 2};
  const IngotView input = {x.data(), INGOT_FLOAT32, 2, x_shape.data()};
  succeeds(ingot_context_bind(context_, "x", &input));

  const int64_t* shape = nullptr;
  int32_t rank = 0;
  succeeds(ingot_context_output_shape(context_, "places", &shape, &rank));
  EXPECT_THAT(sizes(shape, rank), ElementsAre(2, -1));

  succeeds(ingot_context_enqueue(context_));
  succeeds(ingot_context_wait(context_));
  IngotView doubled = {};
  IngotView places = {};
  succeeds(ingot_context_output(context_, "doubled", &doubled));
  succeeds(ingot_context_output(context_, "places", &places));
  EXPECT_THAT(sizes(places.shape, places.rank), ElementsAre(2, 2));
  EXPECT_THAT(sizes(static_cast<int64_t*>(places.data), 4), ElementsAre(0, 1, 1, 0));
  succeeds(ingot_copy(&doubled, &input, nullptr));
  EXPECT_THAT(x, ElementsAre(0, 2, 4, 0));
}

TEST_F(CApi, RefusesBadOptions) {
  EXPECT_THAT(refusal(ingot_options_set(options_, "precison", "fp16")), HasSubstr("streams, precision, "));
  EXPECT_THAT(refusal(ingot_options_set(options_, "precision", "fp17")), HasSubstr("\"fp17\" is not a precision"));
  EXPECT_THAT(refusal(ingot_options_set(options_, "plain_calibration", "maybe")), HasSubstr("neither true nor false"));
  EXPECT_THAT(refusal(ingot_load("absent.ingot", options_, &engine_), INGOT_ERROR_IO), HasSubstr("absent.ingot"));
  succeeds(ingot_options_set(options_, "precision", "fp16"));
  EXPECT_THAT(refusal(ingot_load("absent.ingot", options_, &engine_)), HasSubstr("cannot change an engine"));
}

TEST_F(CApi, RefusesBadArguments) {
  refusal(ingot_load_from_bytes(model_.data(), model_.size(), options_, &engine_), INGOT_ERROR_INVALID_ENGINE);
  EXPECT_THAT(refusal(ingot_context_create(engine_, 0, &context_)), HasSubstr("`engine` is NULL"));
  refusal(ingot_build(nullptr, nullptr, &engine_));
  refusal(ingot_context_run(nullptr));
  succeeds(build());
  succeeds(ingot_context_create(engine_, 1, &context_));
  EXPECT_THAT(refusal(ingot_context_run(context_)), HasSubstr("nothing is bound"));
  float x = 0;
  const int64_t one = 1;
  for (const IngotView view :
       {IngotView{&x, 99, 1, &one}, IngotView{&x, INGOT_FLOAT32, -1, &one}, IngotView{&x, INGOT_FLOAT32, 1, nullptr},
        IngotView{&x, INGOT_INT32, 1, &one}, IngotView{&x, INGOT_FLOAT32, 1, &one, INGOT_CUDA}}) {
    refusal(ingot_context_bind(context_, "x", &view));
  }
}

TEST_F(CApi, CallbacksGetTheirPointerAndCanCancel) {
  std::string log;
  const IngotLogger logger = [](void* user, int32_t, const char* text) { *static_cast<std::string*>(user) += text; };
  succeeds(ingot_options_set_logger(options_, logger, &log));
  succeeds(ingot_options_set_progress(options_, [](void*, const char*, int64_t, int64_t) { return 0; }, nullptr));
  refusal(build(), INGOT_ERROR_CANCELLED);
  EXPECT_EQ(engine_, nullptr);
  EXPECT_THAT(log, HasSubstr("device: cpu"));
}

}  // namespace
