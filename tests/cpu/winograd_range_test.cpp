// Ordinary layers keep Winograd's speed. What the check must catch is in backend/conv_windows_test.cpp.

#include "backends/cpu/routines/winograd/range_check.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "support/tensors.h"

namespace ingot::test {
namespace {

constexpr int64_t patch_channels = 64;

std::optional<cpu::WinogradRangeCheck> check_for(const Tensor& weights) {
  return cpu::WinogradRangeCheck::for_weights(weights.data<float>(), weights.shape());
}

Tensor layer_weights() {
  return random_tensor(DataType::float32, {16, 3, 3, patch_channels}, 1);
}

/// How many of 200 patches pass, if their values are normal ones less `threshold`, after a ReLU.
int count_passing(int side, float threshold, const Tensor& weights = layer_weights()) {
  const auto check = check_for(weights);
  std::mt19937 random(side);
  std::normal_distribution<float> normal;
  std::vector<float> values(side * side * patch_channels);
  std::vector<const float*> pixels(side * side);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = &values[i * patch_channels];
  int passing = 0;
  for (int patch = 0; patch < 200; ++patch) {
    for (float& value : values) value = std::max(normal(random) - threshold, 0.0F);
    if (check && check->passes(side, pixels.data(), side - 2, side - 2)) ++passing;
  }
  return passing;
}

TEST(WinogradRange, PassesReluActivationsHoweverManyAreZero) {
  for (const int side : {4, 6}) {
    EXPECT_EQ(count_passing(side, 0), 200);
    EXPECT_EQ(count_passing(side, 1.3F), 200);  // Nine in ten are zero.
    EXPECT_EQ(count_passing(side, 100), 200);
  }
}

TEST(WinogradRange, PassesFiltersThatFavourDifferentChannels) {
  Tensor weights = layer_weights();
  for (int64_t i = 0; i < weights.element_count(); ++i) {
    const int64_t filter = i / (9 * patch_channels), channel = i % patch_channels;
    if (channel % 16 == filter) weights.data<float>()[i] *= 30;
    if (filter == 0 && channel == 1) weights.data<float>()[i] = 0;
  }
  for (const int side : {4, 6}) EXPECT_EQ(count_passing(side, 0, weights), 200);
}

TEST(WinogradRange, FailsAPatchWhoseRangeIsTooWideForAnyOneFilter) {
  constexpr int side = 6;
  std::vector<float> values(side * side * patch_channels, 1);
  std::vector<const float*> pixels;
  for (size_t i = 0; i < values.size(); i += patch_channels) {
    values[i] = 100;  // Hides the outlier from the mean filter, but not from the first, which ignores it.
    pixels.push_back(&values[i]);
  }
  Tensor weights(DataType::float32, {16, 3, 3, patch_channels});
  std::fill_n(weights.data<float>(), weights.element_count(), 1.0F);
  for (int tap = 0; tap < 9; ++tap) weights.data<float>()[tap * patch_channels] = 0;
  const auto passes_with = [&](float outlier) {
    values[1] = outlier;
    const auto check = check_for(weights);
    return check && check->passes(side, pixels.data(), side - 2, side - 2);
  };
  EXPECT_TRUE(passes_with(400));
  EXPECT_FALSE(passes_with(600));
}

TEST(WinogradRange, TakesPrunedWeightsAndDeadFiltersAndChannels) {
  Tensor weights = layer_weights();
  for (int64_t i = 0; i < weights.element_count(); ++i) {
    if (i < 9 * patch_channels || i % patch_channels == 5 || i % 3 == 0) weights.data<float>()[i] = 0;
  }
  EXPECT_TRUE(check_for(weights).has_value());
}

}  // namespace
}  // namespace ingot::test
