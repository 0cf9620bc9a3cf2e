#include <gtest/gtest.h>

#include <cmath>

#include "base/scalar.h"
#include "cuda_shim/shim.h"
#include "kernel/body.h"
#include "steps.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using Bias = AttentionSpec::Bias;

TEST(Attention, KeysAndQueriesNeedNotFillTheirTiles) {
  expect_tactics_match_reference({
      {sample(AttentionSpec{.heads = 2, .kv_heads = 2, .queries = 37, .keys = 133, .head_dim = 32, .v_head_dim = 32}),
       {"flash_64x48_warps4x1", "flash_64x48_warps2x1", "flash_16x192_warps1x4", "simt_attention"}},
      {sample(AttentionSpec{.queries = 3, .keys = 1, .head_dim = 8, .v_head_dim = 72, .type = DataType::bfloat16}),
       {"flash_32x16_warps2x1", "flash_32x32_warps2x2"}},
      {sample(AttentionSpec{.queries = 35, .keys = 70, .head_dim = 37, .v_head_dim = 67, .type = DataType::float32}),
       {"simt_attention"}},
  });
}

TEST(Attention, Float32TakesTensorCoresAsTf32) {
  const AttentionSpec spec = {
      .queries = 37, .keys = 43, .head_dim = 24, .v_head_dim = 8, .bias = Bias::key_mask, .type = DataType::float32};
  EXPECT_EQ(cuda::names_of(configs_of(sample(spec), cuda_target())), std::vector<std::string>{"ingot/simt_attention"});
  expect_tactics_match_reference(
      {{rounding(sample(spec)), {"flash_64x48_warps2x1", "flash_32x64_warps2x2", "window_repeat1"}}});
}

TEST(Attention, OneCompilationServesSymbolicSizes) {
  const auto at = [](const Shape& sizes, bool causal) {
    return sample(AttentionSpec{.batches = Expr::size(0, "batch"),
                                .heads = 4,
                                .kv_heads = 2,
                                .queries = Expr::size(1, "queries"),
                                .keys = Expr::size(2, "keys"),
                                .head_dim = 24,
                                .v_head_dim = 8,
                                .causal = causal,
                                .bias = Bias::key_mask,
                                .sizes = sizes_of(sizes)});
  };
  expect_tactics_match_reference({
      {at({2, 5, 101}, false), {"flash_64x32_warps4x1"}},
      {at({1, 75, 71}, true), {"flash_64x32_warps4x1", "flash_32x128_warps2x2", "simt_attention"}},
      {at({1, 5, 0}, false), {"flash_64x32_warps4x1", "simt_attention"}},
  });
}

TEST(Attention, AFewQueriesSplitTheirKeysAmongBlocks) {
  const auto at = [](const Shape& sizes) {
    return sample(AttentionSpec{.batches = 2,
                                .heads = 6,
                                .kv_heads = 2,
                                .queries = Expr::size(0, "queries"),
                                .keys = Expr::size(1, "keys"),
                                .head_dim = 16,
                                .v_head_dim = 16,
                                .bias = Bias::full,
                                .mask_limit = -0.5,
                                .sizes = sizes_of(sizes)});
  };
  // It is tuned for one query, and then given others.
  const HostRecipes host(recipes_of({{at({1, 300}), {"split_keys"}}}));
  for (const Shape& sizes : {Shape{1, 300}, {7, 130}, {2, 0}, {17, 70}}) {
    SampleStep run = at(sizes);
    const Tensor want = reference_output(run);
    host.run(0, run.step, run.sizes, run.buffers);
    EXPECT_TRUE(close_to(run.buffers[run.step.outputs[0].buffer], want, 2e-3)) << sizes[0];
  }
}

TEST(Attention, WarpgroupsKeepShortKeysAndStreamLongOnes) {
  const auto symbolic = [](bool causal) {
    return sample(AttentionSpec{.queries = 70,
                                .keys = Expr::size(0, "keys"),
                                .head_dim = 72,
                                .v_head_dim = 128,
                                .causal = causal,
                                .bias = Bias::key_mask,
                                .sizes = sizes_of({131})});
  };
  expect_tactics_match_reference({
      {sample(AttentionSpec{.heads = 2, .queries = 197, .keys = 67, .head_dim = 40}),
       {"wgmma_flash_64x80_rounds4", "wgmma_flash_128x48_rounds2"}},
      {symbolic(false), {"wgmma_flash_64x64_rounds1", "wgmma_flash_64x64_rounds1_skipping"}},
      {symbolic(true), {"wgmma_flash_128x64_rounds1"}},
  });
}

TEST(Attention, APersistentBlockPipelinesSeveralTilesOfQueries) {
  expect_tactics_match_reference({
      {sample(AttentionSpec{.batches = 2, .heads = 2, .queries = 70, .keys = 140, .head_dim = 24, .v_head_dim = 8}),
       {"wgmma_pipelined_192x48_turns", "wgmma_pipelined_192x80"}},
      {sample(AttentionSpec{.queries = 270, .keys = 270, .head_dim = 72, .v_head_dim = 16, .causal = true}),
       {"wgmma_pipelined_128x128_turns"}},
  });
}

TEST(Attention, WarpgroupsTakeHeadsOfAnyWidth) {
  const auto heads_of = [](int64_t size) {
    return sample(AttentionSpec{.queries = 20, .keys = 48, .head_dim = size, .v_head_dim = size});
  };
  expect_tactics_match_reference({
      {heads_of(40), {"wgmma_flash_64x48_rounds1"}},
      {heads_of(160), {"wgmma_flash_64x32_rounds1"}},
      {heads_of(512), {"wgmma_flash_64x32_rounds1", "flash_32x16_warps2x1", "simt_attention"}},
  });
}

/// A query sees the `window` keys up to its own, but for the first `padding` keys of all.
SampleStep sliding_window(int64_t tokens, int64_t window, int64_t padding, float fill, bool causal = false) {
  SampleStep result =
      sample(AttentionSpec{.queries = tokens, .keys = tokens, .head_dim = 16, .v_head_dim = 16, .causal = causal});
  std::get<op::Attention>(result.step.work).has_bias = true;
  result.add_input(DataType::boolean, {tokens});
  for (int64_t key = 0; key < tokens; ++key) set_element(result.buffers.back(), key, key >= padding ? 1 : 0);

  const Expr query = Expr::index(2, tokens), key = Expr::index(3, tokens);
  kernel::Body body;
  const kernel::Register masked = body.literal(fill, DataType::float32);
  const kernel::Register banded =
      body.choose({causal ? 0 : query - key, key - query + window - 1}, body.literal(0, DataType::float32), masked);
  body.apply(Function::select, {body.add({kernel::Load{3, key}, DataType::boolean}), banded, masked});
  result.step.fragment = {{1, 1, tokens, tokens}, {}, body.finish()};
  return result;
}

TEST(Attention, AGeneratedMaskIsAppliedWhetherTilesAreSkippedOrNot) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  // With a finite mask, a query that sees no key takes the mean of all values, so its tiles cannot be skipped.
  expect_tactics_match_reference({
      {sliding_window(250, 70, 9, -std::numeric_limits<float>::infinity()),
       {"wgmma_flash_64x64_rounds1_skipping", "flash_32x128_warps2x2_skipping", "wgmma_pipelined_128x64_turns_skipping",
        "simt_attention"}},
      {sliding_window(192, 192, 70, lowest), {"wgmma_flash_64x64_rounds1_skipping", "wgmma_flash_64x96_rounds1"}},
      {sliding_window(192, 192, 70, lowest, true), {"flash_64x64_warps4x1_skipping"}},
  });
}

TEST(Attention, AGeneratedPaddingMaskIsLoadedAheadOfItsScores) {
  SampleStep padded = sliding_window(100, 100, 9, -std::numeric_limits<float>::infinity());
  kernel::Body body;
  body.apply(Function::select, {body.add({kernel::Load{3, Expr::index(3, 100)}, DataType::boolean}),
                                body.literal(0, DataType::float32), body.literal(-1e9, DataType::float32)});
  padded.step.fragment->body = body.finish();
  expect_tactics_match_reference({{padded, {"flash_64x64_warps4x1", "window_repeat1"}}});
}

TEST(Attention, TheValuesOfMaskedTilesAreNeverRead) {
  SampleStep poisoned = sliding_window(192, 192, 64, -std::numeric_limits<float>::infinity());
  for (int i = 0; i < 64 * 16; ++i) set_element(poisoned.buffers[poisoned.step.inputs[2].buffer], i, std::nan(""));
  const HostRecipes host(recipes_of({{poisoned, {"wgmma_flash_64x64_rounds1_skipping"}}}));
  host.run(0, poisoned.step, {}, poisoned.buffers);
  for (int i = 64 * 16; i < 192 * 16; ++i) {
    ASSERT_TRUE(std::isfinite(element_at(poisoned.buffers[poisoned.step.outputs[0].buffer], i).real())) << i;
  }
}

TEST(Attention, WindowsShareABiasWithAPeriod) {
  expect_tactics_match_reference({
      {sample(AttentionSpec{.batches = 10,
                            .heads = 2,
                            .kv_heads = 2,
                            .queries = 49,
                            .keys = 49,
                            .head_dim = 32,
                            .v_head_dim = 32,
                            .bias = Bias::full,
                            .bias_period = 2}),
       {"window_repeat3"}},
      {sample(AttentionSpec{.batches = 4,
                            .queries = 9,
                            .keys = 20,
                            .head_dim = 8,
                            .v_head_dim = 8,
                            .bias = Bias::full,
                            .bias_period = 2,
                            .bias_type = DataType::float32}),
       {"window_repeat1", "flash_32x32_warps2x1", "simt_attention"}},
  });
}

TEST(Attention, MasksNeverTurnIntoNaN) {
  constexpr int keys = 40;
  SampleStep masked = sample(AttentionSpec{.queries = 4,
                                           .keys = keys,
                                           .head_dim = 16,
                                           .v_head_dim = 16,
                                           .bias = Bias::full,
                                           .bias_type = DataType::float32});
  float* bias = masked.buffers[masked.step.inputs[3].buffer].data<float>();
  std::fill_n(bias, keys, std::numeric_limits<float>::lowest());
  std::fill_n(bias + keys, keys, -std::numeric_limits<float>::infinity());
  std::fill_n(bias + 2 * keys, keys - 3, std::numeric_limits<float>::lowest());
  std::fill_n(bias + 3 * keys, keys - 3, -std::numeric_limits<float>::infinity());
  expect_tactics_match_reference(
      {{masked, {"window_repeat1", "flash_64x32_warps4x1", "flash_16x64_warps1x4", "split_keys", "simt_attention"}}});
}

TEST(Attention, AMaskReplacesTheScoresOfHiddenKeys) {
  constexpr int keys = 40, first_hidden = 33, head_dim = 16;
  const auto hiding_by = [](float fill, DataType bias_type) {
    SampleStep masked = sample(AttentionSpec{.queries = 4,
                                             .keys = keys,
                                             .head_dim = head_dim,
                                             .bias = Bias::full,
                                             .bias_type = bias_type,
                                             .mask_limit = fill / 2});
    for (int key = first_hidden; key < keys; ++key) {
      set_element(masked.buffers[masked.step.inputs[1].buffer], key * head_dim, key % 2 == 0 ? std::nan("") : 6e4);
    }
    for (int i = 0; i < 4 * keys; ++i) {
      if (i < keys || i % keys >= first_hidden) set_element(masked.buffers[masked.step.inputs[3].buffer], i, fill);
    }
    return TacticTrial{masked,
                       {"window_repeat1", "flash_16x64_warps1x4", "wgmma_flash_64x48_rounds1", "simt_attention"}};
  };
  expect_tactics_match_reference({hiding_by(-std::numeric_limits<float>::infinity(), DataType::float32),
                                  hiding_by(std::numeric_limits<float>::lowest(), DataType::float32),
                                  hiding_by(-65504, DataType::float16)});
}

}  // namespace
}  // namespace ingot::test
