#include <gtest/gtest.h>

#include "cuda_generate/trials.h"
#include "support/decoding_samples.h"

#ifdef INGOT_HAS_CUDA
#include "backends/cuda/driver/nvrtc.h"
#endif

namespace ingot::test {
namespace {

TEST(DecodeKernels, MatchTheReference) {
  Trials trials;
  trials.tries_small_gpu = false;
  trials.multiprocessors = 4;  // So that a block takes several tiles.
  for (const std::vector<DecodingSample>& samples : {linear_samples(true), cached_attention_samples()}) {
    for (const DecodingSample& sample : samples) trials.add(sample.label, sample.graph, sample.runs, sample.tolerance);
  }
  EXPECT_TRUE(trials.has_tactic("ingot/linear_mma"));
  EXPECT_TRUE(trials.has_tactic("ingot/cached_attention_mma"));
  trials.check();
}

#ifdef INGOT_HAS_CUDA
TEST(DecodeKernels, CompileForOldAndNewGpus) {
  try {
    cuda::nvrtc_info();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  Trials trials;
  trials.tries_small_gpu = false;
  for (const DecodingSample& sample : {linear_samples(true)[1], cached_attention_samples()[1]}) {
    trials.add(sample.label, sample.graph, {sample.runs[0]}, sample.tolerance);
  }
  for (const cuda::Recipe& recipe : trials.recipes()) {
    const bool is_plain = recipe.source.find("mma_") == std::string::npos;
    EXPECT_FALSE(cuda::compile_cubin(recipe.source, is_plain ? 75 : 80).empty());
  }
}
#endif

}  // namespace
}  // namespace ingot::test
