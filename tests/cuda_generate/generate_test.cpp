#include "base/text.h"
#include "cuda_generate/samples.h"
#include "support/random_graph.h"

namespace ingot::test {
namespace {

TEST(Pointwise, MatchesTheOracleAndUsesVectors) {
  Trials trials;
  add_pointwise_samples(trials);
  EXPECT_TRUE(trials.has_source("load<8>(in0"));
  EXPECT_TRUE(trials.has_tactic("ingot/pointwise_256x2"));
  trials.check();
}

TEST(Quantize, MatchesTheOracleWithPackedStores) {
  Trials trials;
  add_quantize_samples(trials);
  for (const char* words : {"saturate<i8>(", "saturate<u8>(", "fast::div(", ", narrow<f8>(r", "Vector<f8, "}) {
    EXPECT_TRUE(trials.has_source(words)) << words;
  }
  trials.check();
}

TEST(Transpose, MatchesTheOracleAndUsesTiles) {
  Trials trials;
  add_transpose_samples(trials);
  EXPECT_TRUE(trials.has_tactic("ingot/transpose_64x64"));
  EXPECT_TRUE(trials.has_tactic("ingot/transpose_4x256"));
  trials.check();
}

TEST(Rows, MatchTheOracleWithPartsOfWarpsWarpsAndBlocks) {
  Trials trials;
  add_row_samples(trials);
  for (const char* tactic : {"ingot/rows_8x", "ingot/rows_32x3", "ingot/rows_96x1", "ingot/rows_512x"}) {
    EXPECT_TRUE(trials.has_tactic(tactic)) << tactic;
  }
  trials.check();
}

TEST(Columns, MatchTheOracleWhetherOrNotThreadsShareARow) {
  Trials trials;
  add_column_samples(trials);
  for (const char* tactic : {"ingot/columns_1x9", "ingot/columns_8x7", "ingot/plain"}) {
    EXPECT_TRUE(trials.has_tactic(tactic)) << tactic;
  }
  trials.check();
}

TEST(LongRows, MatchTheOracleWhenSpreadOverBlocks) {
  Trials trials;
  trials.tries_best_guess_only = true;
  add_long_row_samples(trials);
  for (const char* kernel : {"parts1_rows", "parts0_columns", "row_stores_", "column_stores_"}) {
    EXPECT_TRUE(trials.has_source(kernel)) << kernel;
  }
  trials.check();
}

TEST(Moments, MatchTheOracleWithChannelsFirstOrLast) {
  Trials trials;
  trials.tries_best_guess_only = true;
  add_moments_samples(trials);
  for (const char* kernel : {"sums_columns", "sums_rows", "moments_rows", "stores_columns"}) {
    EXPECT_TRUE(trials.has_source(kernel)) << kernel;
  }
  trials.check();
}

TEST(Handwritten, MatchTheOracle) {
  Trials trials;
  add_handwritten_samples(trials);
  trials.check();
}

TEST(Functions, MatchTheOracleOnEveryType) {
  Trials trials;
  trials.tries_small_gpu = false;
  using enum DataType;
  for (const DataType type :
       {float32, float64, float16, bfloat16, int8, int16, int32, int64, uint8, uint16, uint32, uint64, boolean}) {
    add_function_samples(trials, type);
  }
  trials.check();
}

// INGOT_TEST_SEED picks other graphs, for longer searches.
void check_random_graphs(uint64_t seed, int count, const RandomGraphOptions& options, bool prefers_wide) {
  if (const std::string chosen = environment("INGOT_TEST_SEED"); !chosen.empty()) seed += 1000 * std::stoull(chosen);
  Trials trials;
  for (const uint64_t end = seed + count; seed < end; ++seed) {
    const RandomGraph random = random_graph(seed, options);
    trials.add("seed " + std::to_string(seed), random.graph, {random.inputs, random_inputs(random.graph, seed)},
               random.tolerance);
  }
  trials.check(prefers_wide);
}

TEST(RandomGraphs, MatchTheOracleWith64BitIndices) {
  check_random_graphs(0, 10, {.operations = 8}, true);
}

TEST(RandomGraphs, MatchTheOracleWithLongAxes) {
  check_random_graphs(500, 8, {.operations = 6, .heavy = false, .longest_axis = 48, .most_elements = 8000}, false);
}

}  // namespace
}  // namespace ingot::test
