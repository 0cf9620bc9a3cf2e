#include <gtest/gtest.h>

#include "kernel/body.h"
#include "steps.h"

namespace ingot::test {
namespace {

using Kind = Activation::Kind;
using Residual = Epilogue::Residual;

constexpr Epilogue bias_gelu = {true, {Kind::gelu}};
constexpr Epilogue residual_relu = {true, {Kind::relu}, Residual::before_activation};
constexpr Epilogue leaky_residual = {true, {Kind::leaky_relu, 0.1F}, Residual::after_activation};

TEST(Gemm, PersistentBlocksGoThroughSeveralTiles) {
  expect_tactics_match_reference({
      {sample(MatMulSpec{.m = 530, .n = 72, .k = 136, .epilogue = residual_relu}),
       {"wgmma_128x64_pingpong", "wgmma_128x96_persistent_paired"}},
      {sample(MatMulSpec{.m = 20, .n = 136, .k = 520, .epilogue = leaky_residual}), {"wgmma_192x128_pingpong"}},
      {sample(MatMulSpec{.batches = 2,
                         .m = Expr::size(0, "rows"),
                         .n = 200,
                         .k = 72,
                         .epilogue = bias_gelu,
                         .type = DataType::bfloat16,
                         .sizes = sizes_of({70})}),
       {"wgmma_128x192_pingpong_paired", "wgmma_192x128_persistent"}},
  });
}

TEST(Gemm, ClustersSplitK) {
  expect_tactics_match_reference({
      {sample(MatMulSpec{.m = 70, .n = 56, .k = 520, .epilogue = leaky_residual}),
       {"wgmma_64x48", "wgmma_64x32_split6", "wgmma_128x64_split2", "wgmma_128x96_split3_alone"}},
      {sample(MatMulSpec{.m = 1, .n = 13, .k = 512, .epilogue = bias_gelu}), {"wgmma_64x16_split8"}},
  });
}

TEST(Gemm, ConvolutionsUseTmaIm2col) {
  expect_tactics_match_reference({
      {sample(ConvSpec{.input = {Expr::size(0, "batch"), 9, 7, 32},
                       .filters = 24,
                       .window = {3, 3},
                       .epilogue = leaky_residual,
                       .other_channels = 8,
                       .sizes = sizes_of({3})}),
       {"wgmma_256x32_pingpong", "wgmma_64x32_split2"}},
      {sample(ConvSpec{.input = {2, 12, 15, 72},
                       .filters = 16,
                       .window = {3, 2},
                       .stride = 2,
                       .dilation = 2,
                       .pads_begin = {0, 1},
                       .pads_end = {3, 0}}),
       {"wgmma_64x16"}},
      {sample(ConvSpec{.input = {3, 50, 16}, .filters = 16, .window = {1}, .stride = 2}), {"wgmma_64x16"}},
  });
}

TEST(Gemm, MmaTakesEitherLayoutAndAnyWindow) {
  expect_tactics_match_reference({
      {sample(MatMulSpec{.m = 70, .n = 45, .k = 328, .epilogue = residual_relu}), {"mma_128x128", "mma_32x32_split2"}},
      {sample(MatMulSpec{.batches = 2,
                         .m = 9,
                         .n = 40,
                         .k = Expr::size(0, "eighths") * 8,
                         .type = DataType::bfloat16,
                         .has_weights = false,
                         .sizes = sizes_of({5})}),
       {"mma_32x64"}},
      {sample(ConvSpec{.input = {2, 11, 9, 16},
                       .filters = 48,
                       .window = {3, 3},
                       .stride = 2,
                       .groups = 2,
                       .epilogue = leaky_residual,
                       .other_channels = 16}),
       {"mma_128x32"}},
      {sample(ConvSpec{.input = {1, 3, 4, 2, 8}, .filters = 8, .window = {2, 3, 4}, .stride = 2, .transposed = true}),
       {"mma_64x32"}},
  });
}

/// Adds a tail that combines the first four of each eight columns with the second four, and scales each row.
SampleStep with_gate(SampleStep layer) {
  const View result = layer.step.outputs[0];
  const Dims rows = {product(std::span(result.shape).first(result.shape.size() - 1)), floor_div(result.shape.back(), 8),
                     4};
  const Position here = identity_position(rows);
  const Expr offset = (here[0] * rows[1] + here[1]) * 8 + here[2];
  const auto scales = static_cast<int>(layer.step.inputs.size());
  layer.add_input(result.element, {rows[0]});
  layer.add_output(result.element, rows);
  kernel::Body body;
  const auto load = [&](int input, const Expr& at) { return body.add({kernel::Load{input, at}, result.element}); };
  const kernel::Register gated =
      body.apply(Function::max, {load(scales + 1, offset), body.apply(Function::neg, {load(scales + 1, offset + 4)})});
  body.add({kernel::Store{1, flatten(here, rows), body.apply(Function::mul, {gated, load(scales, here[0])})},
            result.element});
  layer.step.fragment = {rows, {}, body.finish()};
  return layer;
}

TEST(Gemm, ATailRunsInTheEpilogueOrAsASecondKernel) {
  expect_tactics_match_reference({
      {with_gate(sample(MatMulSpec{.m = 150, .n = 96, .k = 80, .epilogue = leaky_residual})),
       {"wgmma_64x64_pingpong_paired_tail", "wgmma_128x32_persistent_tail", "wgmma_64x48_split2",
        "wgmma_64x64_pingpong"}},
      {with_gate(sample(ConvSpec{.input = {1, 9, 5, 16}, .filters = 32, .window = {3, 3}})), {"wgmma_halo_8x8x32"}},
  });
}

TEST(Gemm, Im2colTakesVolumesAndGroups) {
  expect_tactics_match_reference({
      {sample(ConvSpec{.input = {2, 5, 4, 7, 16}, .filters = 16, .window = {3, 2, 3}, .stride = 2}),
       {"wgmma_64x16_split2"}},
      {sample(
           ConvSpec{.input = {1, 9, 9, 64}, .filters = 64, .window = {3, 1}, .groups = 2, .epilogue = leaky_residual}),
       {"wgmma_128x32_persistent"}},
  });
}

TEST(Gemm, HaloTilesServeEveryTapOfAWindow) {
  const ConvSpec stem = {.input = {2, 11, 12, 16},
                         .filters = 32,
                         .window = {3, 4},
                         .pads_begin = {1, 0},
                         .pads_end = {1, 0},
                         .epilogue = {true}};
  expect_tactics_match_reference({
      {quantized(sample(stem), DataType::int8, DataType::int8), {"wgmma_halo_8x16x32"}},
      {sample(ConvSpec{.input = {Expr::size(0, "batch"), 11, 19, 24},
                       .filters = 64,
                       .window = {3, 2},
                       .dilation = 2,
                       .groups = 1,
                       .epilogue = leaky_residual,
                       .other_channels = 8,
                       .sizes = sizes_of({2})}),
       {"wgmma_halo_8x16x32"}},
      {sample(
           ConvSpec{.input = {1, 3, 5, 9, 16}, .filters = 16, .window = {3, 3, 3}, .groups = 2, .epilogue = bias_gelu}),
       {"wgmma_halo_8x8x16"}},
      // These weights do not fit in shared memory.
      {sample(ConvSpec{.input = {1, 200, 128}, .filters = 96, .window = {9}}), {"wgmma_halo_1x64x96"}},
  });
}

TEST(Gemm, ThinConvolutionsReadEachPatchOnce) {
  expect_tactics_match_reference({
      {sample(ConvSpec{.input = {2, 21, 37, 8}, .filters = 40, .window = {3, 5}, .stride = 2, .epilogue = bias_gelu}),
       {"patch_4x16_warps4"}},
      {sample(ConvSpec{.input = {13, Expr::size(0, "height"), 3, 16},
                       .filters = 21,
                       .window = {3, 3},
                       .dilation = 2,
                       .epilogue = leaky_residual,
                       .other_channels = 8,
                       .sizes = sizes_of({5})}),
       {"patch_8x16_warps4"}},
  });
}

TEST(Gemm, DepthwiseConvolutionsAreDirect) {
  expect_tactics_match_reference({
      {sample(ConvSpec{.input = {2, 9, 11, 136},
                       .filters = 136,
                       .window = {3, 3},
                       .stride = 2,
                       .groups = 136,
                       .epilogue = residual_relu,
                       .other_channels = 8}),
       {"depthwise_4x8", "depthwise_1x2"}},
      {sample(ConvSpec{.input = {1, 8, 10, 12},
                       .filters = 12,
                       .window = {5, 2},
                       .dilation = 2,
                       .groups = 12,
                       .type = DataType::float32}),
       {"depthwise_7x4"}},
  });
}

TEST(Gemm, Float32NeedsNoTensorCores) {
  expect_tactics_match_reference({
      {sample(MatMulSpec{.batches = 2,
                         .m = 67,
                         .n = 71,
                         .k = 69,
                         .epilogue = bias_gelu,
                         .type = DataType::float32,
                         .has_weights = false,
                         .transposes_a = true}),
       {"simt_128x128", "simt_64x64_split2"}},
      {sample(ConvSpec{.input = {2, 9, 8, 6},
                       .filters = 8,
                       .window = {3, 3},
                       .groups = 2,
                       .epilogue = residual_relu,
                       .type = DataType::float32}),
       {"simt_128x64"}},
      {sample(MatMulSpec{.m = 3, .n = 5, .k = 0, .epilogue = bias_gelu}), {"simt_64x64"}},
  });
}

TEST(Gemm, TensorCoresTakeTf32AndOperandsOfAnyAlignment) {
  using enum DataType;
  const MatMulSpec matmul = {.m = 140, .n = 72, .k = 40, .epilogue = residual_relu, .type = float32};
  const ConvSpec conv = {.input = {2, 7, 6, 24}, .filters = 32, .window = {3, 3}, .type = float32};
  const ConvSpec odd = {.input = {1, 7, 6, 6}, .filters = 10, .window = {3, 3}, .groups = 2, .epilogue = bias_gelu};
  expect_tactics_match_reference({
      {rounding(sample(matmul)), {"wgmma_128x64_pingpong", "mma_64x64"}},
      {rounding(sample(conv)), {"wgmma_128x32_persistent", "wgmma_64x32_split2", "patch_4x16_warps4"}},
      {sample(odd), {"mma_64x32"}},
      {quantized(sample(MatMulSpec{.m = 35, .n = 21, .k = 76, .epilogue = bias_gelu, .has_weights = false}), uint8,
                 int8),
       {"mma_32x32"}},
  });
}

TEST(Gemm, WgmmaTakesInt8AndFp8) {
  using enum DataType;
  const SampleStep matmul = sample(MatMulSpec{.m = 140, .n = 144, .k = 160, .epilogue = residual_relu});
  const SampleStep conv = sample(ConvSpec{
      .input = {2, 7, 6, 48}, .filters = 32, .window = {3, 3}, .epilogue = leaky_residual, .other_channels = 16});
  expect_tactics_match_reference({
      {quantized(matmul, uint8, uint8, int8), {"wgmma_128x128_pingpong", "wgmma_64x48_split2"}},
      {rounding(quantized(matmul, float8e4m3fn, float16, float16)), {"wgmma_128x96_persistent_paired"}},
      {quantized(matmul, float16, float8e4m3fn, float32), {"wgmma_64x64_pingpong"}},
      {quantized(conv, int8, float16, uint8), {"wgmma_128x32_persistent"}},
  });
}

TEST(Gemm, OlderGpusTakeInt8AndFp8) {
  using enum DataType;
  ConvSpec conv = {.input = {2, 7, 6, 48}, .filters = 48, .window = {3, 3}, .epilogue = leaky_residual};
  const SampleStep dense = sample(conv);
  conv.groups = 48;
  expect_tactics_match_reference({
      {quantized(dense, uint8, int8, int8), {"patch_4x16_warps4", "mma_128x64_split2", "simt_64x64"}},
      {quantized(dense, float8e4m3fn, float8e4m3fn, float8e4m3fn), {"mma_64x64"}},
      {quantized(sample(conv), int8, uint8, uint8), {"depthwise_2x8", "depthwise_1x2"}},
  });
}

TEST(Gemm, EveryActivationIsFused) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<TacticTrial> trials;
  for (const Activation& activation : {Activation{Kind::leaky_relu, -2},
                                       {Kind::clip, -infinity, 0.5F},
                                       {Kind::sigmoid},
                                       {Kind::tanh},
                                       {Kind::silu},
                                       {Kind::hard_swish},
                                       {Kind::gelu_tanh}}) {
    const MatMulSpec spec = {.m = 16, .n = 16, .k = 32, .epilogue = {false, activation}, .type = DataType::float32};
    trials.push_back({sample(spec), {"simt_64x64"}});
  }
  expect_tactics_match_reference(trials);
}

}  // namespace
}  // namespace ingot::test
