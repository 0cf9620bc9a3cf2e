#include "verify/difference.h"

#include <gmock/gmock.h>

namespace ingot::verification {
namespace {

template <typename T>
Difference between(const std::vector<T>& got, const std::vector<T>& wanted, const Tolerance& tolerance = {}) {
  return compare(Tensor::from({std::ssize(got)}, got), Tensor::from({std::ssize(wanted)}, wanted), tolerance);
}

TEST(Difference, IsTheRelativeErrorOfTheWhole) {
  EXPECT_NEAR(between<double>({3.3, 4.4}, {3, 4}).error, 0.1, 1e-12);
  EXPECT_NEAR(between<double>({3.3e300, 4.4e300}, {3e300, 4e300}).error, 0.1, 1e-12);
  EXPECT_FALSE(between<float>({1e-8F, 0}, {0, 0}).exceeds({}));
}

TEST(Difference, SeesOneWrongElementAmongMany) {
  const std::vector<float> wanted(1 << 20, 1);
  std::vector<float> got = wanted;
  got[77] = 1.01F;
  EXPECT_TRUE(between(got, wanted).exceeds({}));
  EXPECT_EQ(between(got, wanted).detail, "element [77] is 1.01 instead of 1");
}

TEST(Difference, IsNotDominatedByAMask) {
  EXPECT_TRUE(between<float>({-1, -2, -1e9F}, {1, 2, -1e9F}).exceeds({0.1}));
  EXPECT_TRUE(between<float>({1, 2, -2e9F}, {1, 2, -1e9F}).exceeds({0.1}));
  EXPECT_FALSE(between<float>({1, 2, -1.00001e9F}, {1, 2, -1e9F}).exceeds({}));
}

TEST(Difference, ForgivesNoWrongIntegerShapeOrInfinity) {
  const Tolerance wide = {1e9};
  EXPECT_TRUE(between<int64_t>({(1LL << 60) + 1}, {1LL << 60}).exceeds(wide));
  EXPECT_TRUE(between<float>({1}, {1, 1}).exceeds(wide));
  EXPECT_TRUE(between<float>({NAN}, {1}).exceeds(wide));
  EXPECT_TRUE(between<float>({1}, {INFINITY}).exceeds(wide));
  EXPECT_EQ(between<float>({NAN, -INFINITY}, {NAN, -INFINITY}).error, 0);
}

TEST(Difference, LetsAQuantizedValueRoundEitherWay) {
  EXPECT_TRUE(between<int8_t>({5}, {4}).exceeds({}));
  EXPECT_EQ(between<int8_t>({5}, {4}, {1e-4, true}).error, 0);
  EXPECT_GT(between<int8_t>({6}, {4}, {1e-4, true}).error, 0.1);
}

}  // namespace
}  // namespace ingot::verification
