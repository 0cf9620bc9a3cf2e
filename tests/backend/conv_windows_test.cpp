// No result of a Conv depends on an input outside its window, beyond the rounding of its own terms.

#include <cmath>

#include "backend/device_test.h"
#include "base/shape.h"
#include "graph/builder.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

constexpr int64_t image_side = 14, image_channels = 20, filter_count = 72;

/// A seeded tensor [n, y, x, c], with each element replaced by `change(element, y, x, c)`.
Tensor changed(const Shape& shape, const std::function<double(double, int64_t, int64_t, int64_t)>& change) {
  Tensor tensor = random_tensor(DataType::float32, shape, shape[0]);
  Shape at(shape.size());
  for (int64_t i = 0; i < tensor.element_count(); ++i, advance(at, shape)) {
    set_element(tensor, i, change(element_at(tensor, i).real(), at[1], at[2], at[3]));
  }
  return tensor;
}

Tensor image_of(const std::function<double(double, int64_t, int64_t, int64_t)>& change) {
  return changed({2, image_side, image_side, image_channels}, change);
}

Tensor filters_of(const std::function<double(double, int64_t, int64_t, int64_t)>& change) {
  return changed({filter_count, 3, 3, image_channels}, change);
}

Tensor dense_filters() {
  return random_tensor(DataType::float32, {filter_count, 3, 3, image_channels}, 1);
}

Tensor absolute(const Tensor& tensor) {
  Tensor result(tensor.type(), tensor.shape());
  for (int64_t i = 0; i < tensor.element_count(); ++i) set_element(result, i, std::abs(element_at(tensor, i).real()));
  return result;
}

Graph convolution(const Tensor& image, const Tensor& weights) {
  Builder builder;
  const Value x = builder.input("x", {DataType::float32, to_dims(image.shape())});
  const Shape ones(image.shape().size() - 2, 1);
  builder.output("y", builder.conv({x, builder.constant(weights)}, {ones, ones, to_dims(ones), to_dims(ones)}));
  return builder.finish();
}

class ConvWindows : public DeviceTest {
 protected:
  /// Also with the image's pixels, and the filters' taps, in one line.
  void expect_own_terms_only(const Tensor& image, const Tensor& weights) {
    expect_own_terms(image, weights);
    expect_own_terms(image.reshaped({2, image_side * image_side, image_channels}),
                     weights.reshaped({filter_count, 9, image_channels}));
  }

 private:
  void expect_own_terms(const Tensor& image, const Tensor& weights) {
    const Tensor terms = reference::evaluate(convolution(image, absolute(weights)), Tensors{absolute(image)})[0];
    expect_matches(convolution(image, weights), {{image}}, [&](const Tensors& got, const Tensors& want) {
      for (int64_t i = 0; i < terms.element_count(); ++i) {
        const double a = element_at(got[0], i).real(), b = element_at(want[0], i).real();
        const bool is_right = std::isfinite(b) ? std::abs(a - b) <= 1e-5 * element_at(terms, i).real()
                                               : a == b || (std::isnan(a) && std::isnan(b));
        if (!is_right) return testing::AssertionFailure() << "element " << i << " is " << a << ", not " << b << "\n";
      }
      return testing::AssertionSuccess();
    });
  }
};

INSTANTIATE_TEST_SUITE_P(, ConvWindows, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name);

TEST_P(ConvWindows, KeepAnOutlierToThemselves) {
  for (const double outlier : {std::nan(""), HUGE_VAL, -HUGE_VAL, 1e20, -9999.0, 300.0, 25.0}) {
    SCOPED_TRACE(outlier);
    // At many places within a patch, and in the last channel, which fills no vector.
    const auto mark = [&](double value, int64_t y, int64_t x, int64_t c) {
      return y % 7 == 0 && x % 9 == 4 && c == (y == 0 ? 2 : image_channels - 1) ? outlier : value;
    };
    expect_own_terms_only(image_of(mark), dense_filters());
  }
}

TEST_P(ConvWindows, GiveExactZerosBesideValuesOfAnySize) {
  for (const double size : {1e-25, 1.0, 1e30}) {
    const auto stripe = [&](double value, int64_t, int64_t x, int64_t) { return x % 7 < 3 ? value * size : 0; };
    expect_own_terms_only(image_of(stripe), dense_filters());
  }
}

TEST_P(ConvWindows, SeeAnOutlierBesideAChannelInLargerUnits) {
  const auto mark = [](double value, int64_t y, int64_t x, int64_t c) {
    return c == 0 ? value * 1e7 : c == 1 && y == 6 && x == 6 ? 1e7 : value;
  };
  const auto shrink = [](double weight, int64_t, int64_t, int64_t c) { return c == 0 ? weight * 1e-7 : weight; };
  expect_own_terms_only(image_of(mark), filters_of(shrink));
}

TEST_P(ConvWindows, SeeAnOutlierBesideAChannelThatSomeFiltersBarelyRead) {
  for (const double size : {1e6, 1e20}) {
    SCOPED_TRACE(size);
    const auto mark = [&](double value, int64_t y, int64_t x, int64_t c) {
      return c == 0 ? value * size : c == 3 && y == 6 && x == 6 ? size : value;
    };
    Tensor weights = dense_filters();
    for (int64_t i = weights.element_count() / 2; i < weights.element_count(); i += image_channels) {
      weights.data<float>()[i] /= static_cast<float>(size);
    }
    expect_own_terms_only(image_of(mark), weights);
  }
}

TEST_P(ConvWindows, SeeAnOutlierInASmallChannelThatOneFilterFavours) {
  const auto mark = [](double value, int64_t y, int64_t x, int64_t c) {
    return c > 0 ? value * 1e3 : y == 6 && x == 6 ? 3e3 : value * 1e-2;
  };
  // The smaller factor rules the method out for the layer, and the larger one only for the patches with the outlier.
  for (const float factor : {1e-5F, 1e-2F}) {
    SCOPED_TRACE(factor);
    Tensor weights = dense_filters();
    for (int64_t i = 0; i < 9 * image_channels; ++i) weights.data<float>()[i] *= i % image_channels == 0 ? 1 : factor;
    expect_own_terms_only(image_of(mark), weights);
  }
}

TEST_P(ConvWindows, KeepLargeValuesOutOfTapsThatBarelyReadThem) {
  const auto stripe = [](double value, int64_t y, int64_t, int64_t) { return y % 2 == 0 ? value * 1e6 : value; };
  const auto middle_row = [](double weight, int64_t y, int64_t, int64_t) { return y == 1 ? weight : weight * 1e-6; };
  expect_own_terms_only(image_of(stripe), filters_of(middle_row));
}

TEST_P(ConvWindows, GiveExactZerosWhereAFilterIgnoresTheRest) {
  const auto stripe = [](double value, int64_t, int64_t x, int64_t c) { return c > 0 || x < 6 ? value : 0; };
  Tensor weights = dense_filters();
  for (int64_t i = 0; i < 9 * image_channels; ++i) set_element(weights, i, i % image_channels == 0 ? 0.3 : 0.0);
  expect_own_terms_only(image_of(stripe), weights);

  const auto top_row = [](double weight, int64_t y, int64_t, int64_t) { return y == 0 ? weight : 0; };
  expect_own_terms_only(image_of(stripe), filters_of(top_row));
}

TEST_P(ConvWindows, SumValuesNearTheLargestFloat) {
  const auto enlarge = [](double value, int64_t, int64_t, int64_t) { return value * 3e38; };
  const auto shrink = [](double weight, int64_t, int64_t, int64_t) { return weight * 1e-3; };
  expect_own_terms_only(image_of(enlarge), filters_of(shrink));
}

}  // namespace
}  // namespace ingot::test
