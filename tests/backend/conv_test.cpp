#include "backend/device_test.h"
#include "base/data_type.h"

namespace ingot::test {
namespace {

class Convolutions : public DeviceTest {
 protected:
  /// With a bias, in float32 and the 16-bit float that the device is fast in.
  void expect_layer(std::string_view x, std::string_view window, int outputs, std::string_view attributes,
                    const std::vector<SizeValues>& sizes = {{}}) {
    const std::string text = fmt::format(R"(
      x = input TYPE[{0}]
      w = constant TYPE[{2}, {1}] random(1)
      b = constant TYPE[{2}] random(2)
      y = conv(x, w, b) has_bias=true {3}
      output y)",
                                         x, window, outputs, attributes);
    const DataType half = GetParam() == Device::Kind::cpu ? DataType::bfloat16 : DataType::float16;
    expect_matches_in({DataType::float32, half}, text, sizes);
  }
};

INSTANTIATE_TEST_SUITE_P(, Convolutions, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name);

TEST_P(Convolutions, TakeAnyImageSize) {
  expect_layer("n, h, v, 16", "3, 3, 16", 24, "pads_begin=[1, 1] pads_end=[1, 1] activation=relu",
               {{2, 9, 7}, {1, 1, 1}, {1, 4, 1}, {1, 35, 34}, {0, 3, 3}});
}

TEST_P(Convolutions, GiveTheBiasForAnEmptyImageWithPadding) {
  expect_layer("1, h, v, 16", "3, 3, 16", 16, "pads_begin=[2, 2] pads_end=[2, 2]", {{0, 4}, {3, 0}});
}

TEST_P(Convolutions, TakeManyChannels) {
  expect_layer("1, 6, 5, 72", "3, 3, 72", 83, "pads_begin=[1, 1] pads_end=[1, 1] activation=leaky_relu alpha=0.1");
}

TEST_P(Convolutions, ShareOutAmongManyThreads) {
  threads_ = 13;
  expect_layer("1, 14, 14, 16", "3, 3, 16", 72, "pads_begin=[1, 1] pads_end=[1, 1]");
}

TEST_P(Convolutions, PadImagesThatOutgrowACache) {
  threads_ = 2;
  expect_layer("2, 47, 45, 48", "3, 3, 24", 8, "groups=2 strides=[2, 1] pads_begin=[1, 2] pads_end=[1, 0]");
  expect_layer("1, 4000, 40", "3, 1", 40, "groups=40 dilations=[5] pads_begin=[5] pads_end=[5]");
}

TEST_P(Convolutions, PadUnevenly) {
  expect_layer("2, 8, 9, 11", "3, 3, 11", 9, "");
  expect_layer("1, 5, 6, 8", "3, 3, 8", 8, "pads_begin=[4, 0] pads_end=[1, 3]");
  expect_layer("1, 3, 3, 8", "1, 1, 8", 8, "pads_begin=[1, 0] pads_end=[0, 2]");
}

TEST_P(Convolutions, MixPixelsOneByOne) {
  expect_layer("n, 7, 7, 32", "1, 1, 32", 72, "activation=relu", {{2}, {1}});
  expect_layer("2, 7, 8, 24", "1, 1, 24", 16, "strides=[2, 2]");
}

TEST_P(Convolutions, StrideAndDilate) {
  expect_layer("1, 11, 12, 16", "3, 3, 16", 16, "strides=[2, 2] pads_begin=[1, 1] pads_end=[1, 1]");
  expect_layer("2, 11, 12, 8", "3, 2, 8", 5, "strides=[1, 3] dilations=[2, 3] pads_begin=[2, 1] pads_end=[2, 0]");
}

TEST_P(Convolutions, ReadThreeChannels) {
  expect_layer("n, 20, 20, 3", "7, 7, 3", 64, "strides=[2, 2] pads_begin=[3, 3] pads_end=[3, 3]", {{1}, {2}});
  expect_layer("2, 16, 12, 3", "4, 4, 3", 40, "strides=[4, 4]");
}

TEST_P(Convolutions, TakeOneOrThreeAxes) {
  expect_layer("2, t, 8", "5, 8", 24, "strides=[2] pads_begin=[2] pads_end=[2]", {{50}, {1}});
  expect_layer("1, 4, 5, 6, 4", "2, 3, 3, 4", 8, "strides=[1, 2, 1] pads_begin=[1, 1, 0] pads_end=[0, 1, 2]");
}

TEST_P(Convolutions, SlideAlongOneAxis) {
  for (const auto& [taps, dilation] : {std::pair(3, 1), {4, 2}, {5, 1}, {7, 3}, {11, 5}}) {
    const int pad = (taps - 1) * dilation;
    expect_layer("n, t, 9", fmt::format("{}, 9", taps), 11,
                 fmt::format("dilations=[{}] pads_begin=[{}] pads_end=[{}]", dilation, pad - pad / 2, pad / 2),
                 {{2, 61}, {1, 1}, {1, 4}});
  }
  expect_layer("1, 600, 8", "6, 8", 72, "dilations=[2] pads_begin=[10] pads_end=[0] activation=relu");
  expect_layer("1, 9, 8", "3, 8", 8, "pads_begin=[7] pads_end=[9]");
  expect_layer("1, 40, 8", "32, 8", 8, "");
  expect_matches(R"(
    x = input float32[2, 30, 24]
    w = constant float32[8, 3, 16] random(1)
    low = slice(x) axis=2 start=0 count=16
    high = slice(x) axis=2 start=16 count=8
    p = conv(low, w, high) dilations=[3] pads_begin=[3] pads_end=[3] residual=after_activation
    y = concat(p, high) axis=2
    output y)");
}

TEST_P(Convolutions, KeepGroupsApart) {
  expect_layer("2, 6, 6, 24", "3, 3, 8", 48, "groups=3 pads_begin=[1, 1] pads_end=[1, 1] activation=silu");
  expect_layer("1, 6, 6, 5", "3, 3, 1", 10, "groups=5");
}

TEST_P(Convolutions, TakeAGroupForEachChannel) {
  expect_layer("n, 15, 14, 40", "3, 3, 1", 40, "groups=40 pads_begin=[1, 1] pads_end=[1, 1] activation=hard_swish",
               {{1}, {3}});
  expect_layer("1, 9, 9, 7", "5, 5, 1", 7, "groups=7 strides=[2, 2] pads_begin=[2, 2] pads_end=[2, 2]");
}

TEST_P(Convolutions, SlideTheWindowsOfEachChannel) {
  for (const auto& [side, stride] : {std::pair(3, 1), {3, 2}, {5, 1}, {5, 2}, {7, 1}, {4, 3}}) {
    expect_layer("2, 9, 23, 24", fmt::format("{0}, {0}, 1", side), 24,
                 fmt::format("groups=24 strides=[{0}, {0}] pads_begin=[{1}, {1}] pads_end=[{1}, 0]", stride, side / 2));
  }
  expect_layer("1, 3, 4, 19, 480", "2, 3, 3, 1", 480, "groups=480 pads_begin=[1, 0, 1] pads_end=[0, 1, 1]");
}

TEST_P(Convolutions, TakeSeveralGroupsInAVector) {
  for (const int size : {2, 4, 8}) {
    expect_layer("1, 6, 10, 40", fmt::format("3, 3, {}", size), 40,
                 fmt::format("groups={} strides=[1, 2] pads_begin=[1, 1] pads_end=[1, 1] activation=silu", 40 / size));
  }
}

TEST_P(Convolutions, Transpose) {
  expect_layer("n, 5, 6, 16", "2, 2, 16", 8, "transposed=true strides=[2, 2] activation=relu", {{1}, {2}});
  expect_layer("1, 5, 4, 8", "3, 3, 8", 16, "transposed=true strides=[2, 2] pads_begin=[1, 1] pads_end=[0, 0]");
  expect_layer("2, 7, 6", "3, 3", 4, "transposed=true groups=2 strides=[3] dilations=[2] pads_begin=[1] pads_end=[2]");
  expect_layer("1, 3, 3, 4", "3, 3, 4", 4, "transposed=true strides=[2, 3] pads_begin=[-1, 0] pads_end=[0, -2]");
  expect_layer("1, 6, 6, 4", "2, 2, 4", 4, "transposed=true strides=[2, 1] pads_begin=[3, 2] pads_end=[2, 0]");
}

TEST_P(Convolutions, TakeWeightsFromAnInput) {
  expect_matches_in(gemm_types(), R"(
    x = input TYPE[2, 6, 6, c]
    w = input TYPE[24, 3, 3, c]
    y = conv(x, w) pads_begin=[1, 1] pads_end=[1, 1]
    output y)",
                    {{8}, {3}, {0}});
}

TEST_P(Convolutions, ReadAndWriteRangesOfChannels) {
  expect_matches_in({DataType::float32, DataType::float16}, R"(
    x = input TYPE[n, 6, h, 40]
    w = constant TYPE[16, 3, 3, 16] random(1)
    v = constant TYPE[24, 1, 1, 16] random(2)
    d = constant TYPE[16, 3, 3, 1] random(3)
    low = slice(x) axis=3 start=8 count=16
    high = slice(x) axis=3 start=24 count=16
    p = conv(low, w, high) pads_begin=[1, 1] pads_end=[1, 1] activation=relu residual=before_activation
    q = conv(high, v)
    r = conv(high, d, low) groups=16 pads_begin=[1, 1] pads_end=[1, 1] activation=relu residual=after_activation
    y = concat(p, q, r) axis=3
    output y)",
                    {{2, 7}, {1, 1}});
}

}  // namespace
}  // namespace ingot::test
