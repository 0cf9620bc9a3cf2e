#include <gtest/gtest.h>

#include "base/scalar.h"
#include "cuda_shim/shim.h"
#include "steps.h"

namespace ingot::test {
namespace {

constexpr Epilogue checked = {
    .has_bias = true, .residual = Epilogue::Residual::before_activation, .checks_overflow = true};

void fill_input(SampleStep& sample, int input, double value) {
  Tensor& tensor = sample.buffers[sample.step.inputs[input].buffer];
  for (int64_t i = 0; i < tensor.element_count(); ++i) set_element(tensor, i, value);
}

// A is zero and the weights, with their scales, are 1024: the results are small, but one element of A above 64
// overflows.
SampleStep with_large_weights(SampleStep sample) {
  const bool has_scales = is_quantized(sample.step);
  fill_input(sample, 0, 0);
  fill_input(sample, 1, has_scales ? 1 : 1024);
  if (has_scales) fill_input(sample, Epilogue::scales_input, 1024);
  return sample;
}

// A tile's rows past M may be computed from uninitialised shared memory.
TEST(OverflowCheck, CoversTheLastRowAndNothingPastIt) {
  constexpr int no_fault = 0, overflow = 2;
  const SampleStep matmul = sample(MatMulSpec{.m = 11, .n = 24, .k = 128, .epilogue = checked});
  ConvSpec conv = {.input = {1, 3, 3, 16}, .filters = 16, .window = {3, 3}, .epilogue = checked};
  const SampleStep dense = sample(conv);
  conv.groups = 16;
  const std::vector<TacticTrial> trials = {
      {with_large_weights(matmul), {"wgmma_64x64_pingpong", "wgmma_64x32_split2", "mma_64x32", "simt_64x64_split2"}},
      {with_large_weights(quantized(matmul, DataType::int8, DataType::float16)), {"wgmma_128x32_persistent"}},
      {with_large_weights(dense), {"wgmma_128x32_persistent", "patch_4x16_warps4"}},
      {with_large_weights(sample(conv)), {"depthwise_2x8"}},
  };
  const HostRecipes host(recipes_of(trials));

  size_t recipe = 0;
  for (const auto& [sample, tactics] : trials) {
    for (const std::string& tactic : tactics) {
      SCOPED_TRACE(fmt::format("recipe {}, {}", recipe, tactic));
      std::vector<Tensor> buffers = sample.buffers;
      Tensor& a = buffers[sample.step.inputs[0].buffer];
      set_element(a, a.element_count() - 1, 0);
      EXPECT_EQ(host.run(recipe, sample.step, sample.sizes, buffers, SharedFill::large), no_fault);
      set_element(a, a.element_count() - 1, 100);
      EXPECT_EQ(host.run(recipe, sample.step, sample.sizes, buffers, SharedFill::large), overflow);
      ++recipe;
    }
  }
}

}  // namespace
}  // namespace ingot::test
