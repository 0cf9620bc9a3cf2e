#include "base/error.h"
#include "passes/optimized.h"

// Graphs with quantisers of their own. Scales are powers of two, so that no rewriting moves a rounding.

namespace ingot::test {
namespace {

/// Defines `<name>_bytes`, and `<name>_rounded` as what they stand for.
std::string rounding(const std::string& name, const std::string& type = "int8", int zero = 0, double scale = 0x1p-6) {
  return fmt::format(R"(
    {0}_scale = constant float32[] {{{3}}}
    {0}_zero = constant {1}[] {{{2}}}
    {0}_bytes = quantize({0}, {0}_scale, {0}_zero)
    {0}_rounded = dequantize({0}_bytes, {0}_scale, {0}_zero)
  )",
                     name, type, zero, scale);
}

std::string weights(const std::string& name, const std::string& shape, const std::string& type = "int8", int zero = 0) {
  return fmt::format("\n{} = constant float32{} random({})", name, shape, int{name[0]}) + rounding(name, type, zero);
}

std::string dense_layer(const std::string& x_rounding, const std::string& w) {
  return "x = input float32[n, 16]" + x_rounding + w + "y = matmul(x_rounded, w_rounded)\n output y";
}

std::string padded_conv(const std::string& x_rounding) {
  return "x = input float32[n, 5, 5, 16]" + x_rounding + weights("w", "[16, 3, 3, 16]") +
         "y = conv(x_rounded, w_rounded) pads_begin=[1, 1] pads_end=[1, 0]\n output y";
}

std::string reason_in(const std::string& text) {
  EXPECT_FALSE(attributes_of<op::MatMul>(optimized(text)).epilogue.quantized);
  passes::PrecisionLog log;
  passes::optimize(parse_graph(text), {}, log);
  return log.unquantized.empty() ? "" : log.unquantized.begin()->second;
}

TEST(Quantizers, AZeroPointGoesIntoTheBias) {
  for (const char* type : {"int8", "uint8"}) {
    const Graph graph = optimized(dense_layer(rounding("x", type, 37), weights("w", "[16, 8]")));
    EXPECT_EQ(work_in(graph), "quantize matmul");
  }
}

TEST(Quantizers, AConvIsPaddedWithItsZeroPoint) {
  EXPECT_EQ(work_in(optimized(padded_conv(rounding("x", "uint8", 37)))), "quantize reindex conv");
}

TEST(Quantizers, AZeroPointThatTheOtherTypeMakes0NeedsNoPad) {
  EXPECT_EQ(work_in(optimized(padded_conv(rounding("x", "uint8", 128)))), "quantize conv");
  EXPECT_EQ(work_in(optimized(padded_conv(rounding("x", "int8", -128)))), "quantize conv");
}

TEST(Quantizers, UnsignedWeightsAround128BecomeSigned) {
  const Graph graph = optimized(dense_layer(rounding("x"), weights("w", "[16, 8]", "uint8", 128)));
  EXPECT_EQ(node_of(graph, "matmul").inputs[1].element(), DataType::int8);
}

std::string weights_scaled_along(const std::string& index) {
  return R"(
    bytes = constant int8[16, 16] random(1)
    scale = constant float32[16] random(2)
    scales = reindex(scale) [16, 16] source=[)" +
         index + R"(]
    zero = constant int8[] {0}
    w_rounded = dequantize(bytes, scales, zero)
  )";
}

TEST(Quantizers, WeightsMayHaveAScaleForEachOutputChannel) {
  EXPECT_EQ(work_in(optimized(dense_layer(rounding("x"), weights_scaled_along("i1")))), "quantize matmul");
}

TEST(Quantizers, ALayerThatStaysAFloatSaysWhy) {
  EXPECT_EQ(reason_in(dense_layer(rounding("x"), weights_scaled_along("i0"))),
            "its weights have more than one scale an output channel");
  EXPECT_EQ(reason_in(dense_layer(rounding("x"), weights("w", "[16, 8]", "int8", 3))), "its weights are not symmetric");
  EXPECT_EQ(reason_in(dense_layer("\nx_rounded = relu(x)", weights("w", "[16, 8]"))),
            "the model does not quantise its input");
  EXPECT_EQ(reason_in(dense_layer(rounding("x", "float8e4m3fn"), weights("w", "[16, 8]", "float8e4m3fn"))),
            "FP8 needs a GPU of sm_89 or later");
}

TEST(Quantizers, Fp8FoldsWhereTheDeviceHasIt) {
  passes::Options options = {Device::Kind::cuda};
  options.layers.has_fp8 = true;
  const Graph graph =
      optimized(dense_layer(rounding("x", "float8e4m3fn"), weights("w", "[16, 16]", "float8e4m3fn")), options);
  EXPECT_EQ(node_of(graph, "matmul").inputs[0].element(), DataType::float8e4m3fn);
}

TEST(Quantizers, AResidualBlockInChannelsFirstIsInt8Convs) {
  const std::string text = "x = input float32[n, 4, 4, 16]\n t = transpose(x) order=[0, 3, 1, 2]" + rounding("t") +
                           weights("w", "[16, 1, 1, 16]") + R"(
    a = transpose(t_rounded) order=[0, 2, 3, 1]
    c = conv(a, w_rounded)
    b = transpose(c) order=[0, 3, 1, 2]
    halved = mul(b, 0.5)
    total = add(halved, t_rounded)
    r = relu(total))" + rounding("r", "uint8", 5) +
                           R"(
    d = transpose(r_rounded) order=[0, 2, 3, 1]
    y = conv(d, w_rounded)
    output y)";
  for (const Device::Kind device : {Device::Kind::cpu, Device::Kind::cuda}) {
    const Graph graph = optimized(text, {device});
    EXPECT_EQ(work_in(graph), "quantize conv conv");
    EXPECT_EQ(node_of(graph, "conv").inputs.back().element(), DataType::int8);
  }
}

TEST(Quantizers, LayersOfOneInputMerge) {
  const Graph graph = optimized("x = input float32[n, 16]" + rounding("x", "uint8", 9) + weights("v", "[16, 8]") +
                                weights("w", "[16, 16]") + R"(
    a = matmul(x_rounded, v_rounded)
    b = matmul(x_rounded, w_rounded)
    y = sin(a)
    z = sin(b)
    output y
    output z)");
  EXPECT_EQ(node_of(graph, "matmul").output().shape().back(), 24);
}

TEST(Quantizers, AValueThatIsAlsoReadAsAFloatIsNotRounded) {
  const Graph graph =
      optimized(dense_layer(rounding("x"), weights("w", "[16, 16]")) + rounding("y") + "output y_rounded");
  EXPECT_EQ(work_in(graph), "quantize matmul quantize dequantize");
}

TEST(Quantizers, PaddingThatMovesInInt8IsRoundedToo) {
  const Graph graph = optimized("x = input float32[n, 16]" + rounding("x") + weights("w", "[16, 16]") + R"(
    h = matmul(x_rounded, w_rounded)
    p = reindex(h) [n, 18] source=[i0, i1] guards=[15 - i1] fill=0.3)" +
                                rounding("p", "uint8", 100) + "output p_bytes");
  EXPECT_EQ(work_in(graph), "quantize matmul reindex");
}

TEST(Quantizers, AGpuGetsOddChannelsPadded) {
  const Graph graph =
      optimized("x = input float32[n, 9, 9, 3]" + rounding("x", "uint8", 77) + weights("w", "[5, 3, 3, 3]") +
                    "c = conv(x_rounded, w_rounded) strides=[2, 2] pads_begin=[1, 1] pads_end=[1, 1]" + rounding("c") +
                    "output c_bytes",
                {Device::Kind::cuda});
  const Node& conv = node_of(graph, "conv");
  EXPECT_EQ(conv.inputs[0].shape().back(), 16);
  EXPECT_EQ(conv.output().shape().back(), 16);
  EXPECT_EQ(conv.output().element(), DataType::int8);
}

TEST(IntegerMatMul, TakesAFloatGemmOnlyWhereThatIsExactEnough) {
  const auto gemm_type = [](const std::string& type, int k, const std::string& result) {
    const Graph graph = optimized(fmt::format(R"(
      a = input {0}[4, {1}]
      b = input uint8[{1}, 5]
      wide_a = cast(a) int32
      wide_b = cast(b) int32
      sums = matmul(wide_a, wide_b)
      y = cast(sums) {2}
      output y)",
                                              type, k, result));
    return node_of(graph, "matmul").outputs[0].element;
  };
  EXPECT_EQ(gemm_type("uint8", 258, "int64"), DataType::float32);
  EXPECT_EQ(gemm_type("uint8", 259, "int64"), DataType::int32);
  EXPECT_EQ(gemm_type("int16", 8, "int64"), DataType::int32);
  EXPECT_EQ(gemm_type("int8", 300, "float32"), DataType::float32);
}

}  // namespace
}  // namespace ingot::test
