#include <ingot/device.h>

#include <cmath>

#include "base/data_type.h"
#include "base/reporter.h"
#include "base/scalar.h"
#include "base/text.h"
#include "support/tensors.h"

namespace ingot {
namespace {

using test::fails_with;

template <typename T>
T with_bits(int bits) {
  return std::bit_cast<T>(static_cast<uint16_t>(bits));
}

template <typename T>
void expect_rounding_to_nearest_even(int infinity_bits) {
  for (int bits = 0; bits + 1 < infinity_bits; ++bits) {
    const auto low = static_cast<float>(with_bits<T>(bits));
    const float tie = low + (static_cast<float>(with_bits<T>(bits + 1)) - low) / 2;
    ASSERT_EQ(T(low).bits, bits);
    ASSERT_EQ(T(-low).bits, bits | 0x8000);
    ASSERT_EQ(T(tie).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(T(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(static_cast<float>(T(NAN))));
}

TEST(SixteenBitFloats, RoundToNearestEven) {
  expect_rounding_to_nearest_even<Half>(0x7c00);
  expect_rounding_to_nearest_even<BFloat16>(0x7f80);
  EXPECT_EQ(Half(1.0F).bits, 0x3c00);
  EXPECT_EQ(static_cast<float>(Half(65519.0F)), 65504);
  EXPECT_EQ(static_cast<float>(Half(65520.0F)), INFINITY);
}

TEST(Scalar, ConvertsAsACastDoes) {
  EXPECT_EQ(Scalar(300).as(DataType::uint8), Scalar(44));
  EXPECT_EQ(Scalar(-2.9).as(DataType::int32), Scalar(-2));
  EXPECT_EQ(Scalar(NAN).as(DataType::boolean), Scalar(true));
  EXPECT_EQ(Scalar(INT64_MAX - 1).as(DataType::int64).integer(), INT64_MAX - 1);
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(fails_with(Code::invalid_argument, "has 6 elements, not 2", [] { Tensor::from<float>({2, 3}, {1, 2}); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "holds int64", [] { Tensor(DataType::int64, {1}).data<float>(); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "negative", [] { return Tensor(DataType::int8, {-1}); }));
  EXPECT_TRUE(fails_with(Code::out_of_memory, "too large", [] { return Tensor(DataType::int8, Shape(5, 1 << 20)); }));
}

TEST(Device, IsReadInAnyLetterCase) {
  EXPECT_EQ(Device::parse("CUDA:2"), Device::cuda(2));
  for (const char* text : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu:0"}) {
    EXPECT_TRUE(fails_with(Code::invalid_argument, "cuda:N", [&] { Device::parse(text); })) << text;
  }
}

TEST(Reporter, WhatACallbackThrowsCancels) {
  const Reporter foreign([](Severity, const std::string&) { throw std::runtime_error("log is full"); },
                         [](const Progress&) -> bool { throw 7; });
  EXPECT_TRUE(fails_with(Error::Code::cancelled, "logger threw an exception: log is full", [&] { foreign.info("a"); }));
  EXPECT_TRUE(fails_with(Error::Code::cancelled, "progress callback threw", [&] { foreign.progress("a", 0, 1); }));
  const Reporter own([](Severity, const std::string&) { throw Error(Error::Code::io, "no disk"); });
  EXPECT_TRUE(fails_with(Error::Code::io, "no disk", [&] { own.info("a"); }));
}

TEST(Quote, KeepsControlCharactersOffTheTerminal) {
  EXPECT_EQ(quote("a\"b\x1b[0m"), R"("a\"b\x1b[0m")");
}

}  // namespace
}  // namespace ingot
