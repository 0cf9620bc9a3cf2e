#include <gmock/gmock.h>

#include "backends/cuda/tensor_core/tensor_core.h"
#include "cuda_shim/shim.h"
#include "steps.h"

#ifdef INGOT_HAS_CUDA
#include "backends/cuda/driver/nvrtc.h"
#endif

namespace ingot::test {
namespace {

constexpr int every_architecture[] = {75, 80, 86, 87, 89, 90, 120};

const cuda::KernelFamily& family_of(const SampleStep& sample) {
  return std::holds_alternative<op::Attention>(sample.step.work) ? cuda::attention_kernels : cuda::gemm_kernels;
}

std::vector<std::string> offered_for(const SampleStep& sample, int architecture) {
  return family_of(sample).tactics(sample.step, sample.options(), cuda_target(architecture));
}

cuda::Recipe recipe_for(SampleStep sample, const std::string& tactic, int architecture) {
  sample.step.tactic.name = tactic;
  return family_of(sample).recipe(sample.step, sample.options(), cuda_target(architecture));
}

// Between them, their first choices use every kernel.
std::vector<SampleStep> typical_steps() {
  const Epilogue fused = {true, {Activation::Kind::gelu}, Epilogue::Residual::after_activation};
  const Expr size = Expr::size(0, "size");
  return {
      sample(MatMulSpec{.m = size, .n = 768, .k = 256, .epilogue = fused, .sizes = sizes_of({4096})}),
      sample(ConvSpec{.input = {1, 7, 7, 256}, .filters = 64, .window = {3, 3}, .type = DataType::bfloat16}),
      sample(ConvSpec{.input = {1, 64, 64, 8}, .filters = 32, .window = {3, 3}}),
      sample(ConvSpec{.input = {1, 14, 14, 96}, .filters = 96, .window = {3, 3}, .groups = 96}),
      quantized(sample(MatMulSpec{.m = 4096, .n = 256, .k = 64, .epilogue = fused}), DataType::uint8, DataType::int8,
                DataType::int8),
      quantized(sample(MatMulSpec{.m = 64, .n = 64, .k = 256, .epilogue = fused}), DataType::float8e4m3fn,
                DataType::float8e4m3fn),
      rounding(sample(MatMulSpec{.m = 4096, .n = 64, .k = 64, .epilogue = fused, .type = DataType::float32})),
      sample(AttentionSpec{.queries = size,
                           .keys = size,
                           .head_dim = 128,
                           .v_head_dim = 128,
                           .causal = true,
                           .type = DataType::bfloat16,
                           .sizes = sizes_of({512})}),
      sample(AttentionSpec{.batches = 128,
                           .heads = 4,
                           .kv_heads = 4,
                           .queries = 49,
                           .keys = 49,
                           .head_dim = 32,
                           .v_head_dim = 32,
                           .bias = AttentionSpec::Bias::full}),
  };
}

TEST(Tactics, EachThatIsOfferedFitsItsTarget) {
  for (const SampleStep& step : typical_steps()) {
    for (const int architecture : {61, 70, 75, 80, 86, 87, 89, 90, 120}) {
      const std::vector<std::string> tactics = offered_for(step, architecture);
      EXPECT_THAT(tactics, testing::SizeIs(testing::AllOf(testing::Ge(1), testing::Le(12))));
      for (const std::string& tactic : tactics) {
        SCOPED_TRACE(tactic + " on " + std::to_string(architecture));
        EXPECT_EQ(std::ranges::count(tactics, tactic), 1);
        const cuda::Recipe recipe = recipe_for(step, tactic, architecture);
        EXPECT_LE(evaluate(recipe.calls[0].shared_bytes, step.sizes), cuda_target(architecture).shared_bytes);
        const bool needs_hopper = recipe.source.find("wgmma") != std::string::npos;
        EXPECT_EQ(tactic.starts_with("ingot/wgmma_"), needs_hopper);
        EXPECT_TRUE(architecture == 90 || !needs_hopper);
      }
    }
  }
}

TEST(Tactics, HopperAlsoOffersThoseOfOlderGpus) {
  const std::vector<std::string> tactics = offered_for(typical_steps()[0], 90);
  EXPECT_THAT(tactics[0], testing::StartsWith("ingot/wgmma_"));
  EXPECT_THAT(tactics, testing::Contains(testing::StartsWith("ingot/mma_")));
}

TEST(Tactics, TuringHasTensorCoresForFloat16AndInt8) {
  using testing::StartsWith;
  for (const int64_t channels : {256, 3}) {
    const SampleStep conv =
        sample(ConvSpec{.input = {1, 14, 14, channels}, .filters = 256, .window = {3, 3}, .epilogue = {true}});
    for (const SampleStep& step : {conv, quantized(conv, DataType::int8, DataType::int8)}) {
      EXPECT_THAT(offered_for(step, 75), testing::Each(StartsWith("ingot/mma_")));
      EXPECT_THAT(offered_for(step, 70), testing::Each(StartsWith("ingot/simt_")));
    }
  }
  EXPECT_THAT(offered_for(sample(AttentionSpec{.queries = 384, .keys = 384}), 75)[0], StartsWith("ingot/flash_"));
  EXPECT_THAT(offered_for(sample(AttentionSpec{.queries = 384, .keys = 384, .type = DataType::bfloat16}), 75),
              testing::ElementsAre("ingot/simt_attention"));
}

TEST(Tactics, NoneRoundsOperandsOrSumsUnderFloat32Precision) {
  using testing::StartsWith;
  const MatMulSpec spec = {.m = 256, .n = 256, .k = 256, .epilogue = {true}, .type = DataType::float32};
  const SampleStep fp8 = quantized(sample(spec), DataType::float8e4m3fn, DataType::float32);
  EXPECT_THAT(offered_for(sample(spec), 90), testing::Each(StartsWith("ingot/simt_")));
  EXPECT_THAT(offered_for(fp8, 90), testing::Each(StartsWith("ingot/mma_")));
  for (const SampleStep& step : {sample(spec), fp8})
    EXPECT_THAT(offered_for(rounding(step), 90)[0], StartsWith("ingot/wgmma_"));
}

TEST(Tactics, TmaGetsNoImageThatMayBeEmptyWhileItsResultIsNot) {
  const auto offered_with_pads = [](int64_t pad) {
    const ConvSpec spec = {.input = {1, Expr::size(0, "height"), 8, 64},
                           .filters = 64,
                           .window = {3, 3},
                           .pads_begin = {pad, pad},
                           .pads_end = {pad, pad},
                           .sizes = sizes_of({8})};
    return offered_for(sample(spec), 90);
  };
  const auto has_wgmma = testing::Contains(testing::StartsWith("ingot/wgmma_"));
  EXPECT_THAT(offered_with_pads(1), has_wgmma);
  EXPECT_THAT(offered_with_pads(2), testing::Not(has_wgmma));
}

TEST(Tactics, ThinConvolutionsAndSmallWindowsLeadWithTheirOwnKernels) {
  EXPECT_THAT(offered_for(sample(ConvSpec{.input = {1, 115, 115, 16}, .filters = 64, .window = {4, 4}}), 90)[0],
              testing::StartsWith("ingot/patch_"));
  const AttentionSpec windows = {.batches = 4,
                                 .heads = 16,
                                 .kv_heads = 16,
                                 .queries = 49,
                                 .keys = 49,
                                 .head_dim = 32,
                                 .v_head_dim = 32,
                                 .bias = AttentionSpec::Bias::full};
  EXPECT_THAT(offered_for(sample(windows), 90)[0], testing::StartsWith("ingot/window_"));
}

TEST(Tactics, APipelineOfOneStageIsNotOffered) {
  Target small = cuda_target();
  small.shared_bytes = 113 << 10;
  const auto names = cuda::names_of(configs_of(sample(MatMulSpec{.m = 128, .n = 128, .k = 512}), small));
  EXPECT_THAT(names, testing::Contains("ingot/wgmma_128x128_alone"));
  EXPECT_THAT(names, testing::Not(testing::Contains("ingot/wgmma_128x128")));
  EXPECT_THAT(names, testing::Not(testing::Contains("ingot/wgmma_128x96")));
}

TEST(Tactics, SplitKWithAnUnboundedWorkspaceIsNotOffered) {
  const auto with_rows = [](const Expr& rows) {
    return offered_for(sample(MatMulSpec{.m = rows, .n = 64, .k = 4096, .sizes = sizes_of({8})}), 80);
  };
  const auto has_split = testing::Contains(testing::HasSubstr("split"));
  EXPECT_THAT(with_rows(Expr::size(0, "rows", {1, 64})), has_split);
  EXPECT_THAT(with_rows(Expr::size(0, "rows")), testing::Not(has_split));
}

TEST(Tactics, AGpuThatIsNewerThanNvrtcGetsPtx) {
#ifdef INGOT_HAS_CUDA
  constexpr int unknown = 990;
  const SampleStep step = typical_steps()[1];
  const Bytes code = cuda::compile_cubin(recipe_for(step, offered_for(step, unknown)[0], unknown).source, unknown);
  EXPECT_THAT(std::string(code.text()),
              testing::AllOf(testing::HasSubstr(".target sm_90"), testing::HasSubstr("mma.sync")));
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

TEST(Tactics, NvrtcCompilesThemForEveryArchitecture) {
#ifdef INGOT_HAS_CUDA
  std::vector<SampleStep> steps = typical_steps();
  for (const int length : {49, 200}) {
    steps.push_back(sample(AttentionSpec{.batches = 128,
                                         .queries = length,
                                         .keys = length,
                                         .bias = AttentionSpec::Bias::key_mask,
                                         .mask_limit = -std::numeric_limits<float>::infinity()}));
  }
  for (const SampleStep& step : steps) {
    for (const int architecture : every_architecture) {
      const std::string tactic = offered_for(step, architecture)[0];
      SCOPED_TRACE(tactic + " on " + std::to_string(architecture));
      EXPECT_FALSE(cuda::compile_cubin(recipe_for(step, tactic, architecture).source, architecture).empty());
    }
  }
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

}  // namespace
}  // namespace ingot::test
