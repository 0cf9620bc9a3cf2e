#include <ingot/device.h>

#include <cmath>

#include "base/data_type.h"
#include "base/minifloat.h"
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

TEST(Minifloats, RoundToNearestEvenAndSaturate) {
  using enum DataType;
  const std::pair<DataType, double> formats[] = {
      {float8e4m3fn, 448}, {float8e4m3fnuz, 240}, {float8e5m2, 57344}, {float8e5m2fnuz, 57344}, {float4e2m1, 6}};
  for (const auto& [type, largest] : formats) {
    const Minifloat format = Minifloat::of(type);
    const auto expect_code = [&, is_e4m3 = type == float8e4m3fn](float value, int code) {
      EXPECT_EQ(format.encode(value), code) << value;
      EXPECT_TRUE(!is_e4m3 || Float8(value).bits == code) << value;
      EXPECT_TRUE(!is_e4m3 || static_cast<float>(Float8(value)) == format.decode(code)) << value;
    };
    for (int code = 0; code < format.largest_code; ++code) {
      const auto tie = static_cast<float>(format.decode(code) + format.decode(code + 1)) / 2;
      expect_code(tie, code + code % 2);
      expect_code(std::nextafter(tie, 0.0F), code);
      expect_code(-std::nextafter(tie, INFINITY), (code + 1) | format.sign_bit);
    }
    EXPECT_EQ(format.largest(), largest);
    expect_code(INFINITY, format.largest_code);
    EXPECT_EQ(std::isnan(Scalar(NAN).as(type).real()), type != float4e2m1);
  }
}

TEST(Tensor, PacksNarrowTypesFromTheLowBitsUp) {
  Tensor tensor(DataType::int4, {3});
  for (const int position : {0, 1, 2}) set_element(tensor, position, 7 * position - 8);
  ASSERT_EQ(tensor.byte_count(), 2);
  EXPECT_EQ(*static_cast<const uint16_t*>(tensor.raw_data()), 0x06f8);
  EXPECT_EQ(element_at(tensor, 1), Scalar(-1));
  EXPECT_EQ(Tensor(DataType::uint2, {3, 3}).byte_count(), 3);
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
