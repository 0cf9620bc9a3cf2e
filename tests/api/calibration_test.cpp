#include "helpers.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

/// Gives so many images, all in the same memory.
BuildOptions calibrated_on(int count) {
  BuildOptions options = quick_options();
  options.precision = Precision::int8;
  options.calibration.samples = [left = count, image = Tensor(DataType::float32, {1, 3, 2, 8})]() mutable {
    if (left == 0) return std::optional<Tensors>();
    const Tensor fresh = random_tensor(image.type(), image.shape(), left--);
    std::copy_n(fresh.data<float>(), image.element_count(), image.data<float>());
    return std::optional<Tensors>({{"image", image}});
  };
  return options;
}

Tensor result_of(const BuildOptions& options) {
  return build(example::tiny_transformer(), options).run(example::tiny_image(1)).at("y");
}

TEST(Calibration, AnIteratorGivesACacheThatStandsInForIt) {
  BuildOptions options = calibrated_on(3);
  std::string cache;
  std::vector<int64_t> done;
  options.calibration.write_cache = [&](const std::string& text) { cache = text; };
  options.progress = [&](const Progress& now) {
    if (now.phase == "calibrating") done.push_back(now.done);
    return true;
  };
  const Tensor quantized = result_of(options);
  EXPECT_EQ(done, (std::vector<int64_t>{0, 1, 2, 3}));
  EXPECT_THAT(cache, HasSubstr("\ntokens: "));
  const Tensor exact = result_of(quick_options());
  EXPECT_TRUE(close_to(quantized, exact, 0.1));
  EXPECT_FALSE(close_to(quantized, exact, 1e-4));

  options.calibration = {.cache = cache};
  options.calibration.samples = []() -> std::optional<Tensors> { throw std::logic_error("the cache should do"); };
  EXPECT_TRUE(close_to(result_of(options), quantized, 0));
}

TEST(Calibration, CanBeCancelled) {
  BuildOptions options = calibrated_on(1000);
  options.progress = [](const Progress& now) { return now.phase != "calibrating" || now.done < 2; };
  EXPECT_TRUE(fails_with(Code::cancelled, "calibrating", [&] { result_of(options); }));
}

TEST(Calibration, RefusesAnIteratorThatIsEmptyOrGivesOtherInputs) {
  BuildOptions options = calibrated_on(0);
  EXPECT_TRUE(fails_with(Code::invalid_argument, "no samples", [&] { result_of(options); }));
  options.calibration.samples = [] { return Tensors{{"x", dense_input()}}; };
  EXPECT_TRUE(fails_with(Code::invalid_argument, "calibration sample 0: it has nothing for input \"image\"",
                         [&] { result_of(options); }));
}

}  // namespace
}  // namespace ingot::test
