#include <cmath>

#include "backend/device_test.h"
#include "base/data_type.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(Attentions);

/// The sizes are the batch, the queries and the keys.
std::string heads_of(int key_heads, int head_size, int width, std::string_view attributes) {
  return fmt::format(R"(
    q = input TYPE[b, 4, s, {1}]
    k = input TYPE[b, {0}, t, {1}]
    v = input TYPE[b, {0}, t, {2}]
    y = attention(q, k, v) scale=0.7 {3}
    output y)",
                     key_heads, head_size, width, attributes);
}

TEST_P(Attentions, TakeAnyLengths) {
  expect_matches_in(gemm_types(), heads_of(4, 64, 64, ""), {{1, 70, 135}, {2, 1, 1}, {1, 1, 200}, {1, 3, 0}});
}

TEST_P(Attentions, TakeOddHeadSizes) {
  expect_matches_in(gemm_types(), heads_of(4, 5, 83, ""), {{2, 9, 17}});
}

TEST_P(Attentions, TakeGroupedQueriesAndACausalMask) {
  expect_matches_in(gemm_types(), heads_of(2, 32, 32, "causal=true"), {{1, 130, 130}, {2, 5, 70}, {1, 70, 5}});
}

TEST_P(Attentions, RepeatABiasOverTheBatch) {
  expect_matches_in({DataType::float32, DataType::float16}, R"(
    q = input TYPE[4, 2, 49, 32]
    k = input TYPE[4, 2, 49, 32]
    v = input TYPE[4, 2, 49, 32]
    bias = constant TYPE[2, 2, 49, 49] random(1)
    y = attention(q, k, v, bias) scale=0.2 has_bias=true
    output y)");
}

TEST_P(Attentions, ReadMergedHeadsAndBroadcastMasks) {
  for (const char* source : {"i0, i3", "i0, i2"}) {
    expect_matches_in({DataType::float32, DataType::float16},
                      fmt::format(R"(
      x = input TYPE[b, s, 192]
      mask = input float32[b, s]
      q = reindex(x) [b, 2, s, 32] source=[i0, i2, i1*32 + i3]
      k = reindex(x) [b, 2, s, 32] source=[i0, i2, i1*32 + i3 + 64]
      v = reindex(x) [b, 2, s, 32] source=[i0, i2, i1*32 + i3 + 128]
      bias = reindex(mask) [b, 2, s, s] source=[{}]
      heads = attention(q, k, v, bias) scale=0.3 has_bias=true
      y = reindex(heads) [b, s, 64] source=[i0, i2/32, i1, i2%32]
      output y)",
                                  source),
                      {{2, 45}, {1, 1}});
  }
}

TEST_P(Attentions, GiveZerosForARowThatIsAllMasked) {
  std::vector<Scalar> mask(60, -HUGE_VAL);
  std::fill(mask.begin() + 30, mask.end() - 1, 0.5);
  mask[45] = -3e38;
  for (const DataType type : {DataType::float32, DataType::float16}) {
    const Shape shape = {1, 1, 20, 32};
    expect_matches(fmt::format(R"(
      q = input {0}[1, 1, 20, 32]
      k = input {0}[1, 1, 20, 32]
      v = input {0}[1, 1, 20, 32]
      bias = input float32[1, 1, 20, 20]
      y = attention(q, k, v, bias) has_bias=true
      output y)",
                               to_string(type)),
                   {random_tensor(type, shape, 1), random_tensor(type, shape, 2), random_tensor(type, shape, 3),
                    tensor_of(DataType::float32, {1, 1, 20, 20}, mask)});
  }
}

TEST_P(Attentions, ReplaceTheScoresOfHiddenKeys) {
  constexpr int64_t length = 70, head_size = 64, first_hidden = 50;
  for (const DataType type : {DataType::float32, DataType::float16}) {
    const Shape shape = {1, 1, length, head_size};
    Tensor keys = random_tensor(type, shape, 2);
    for (int64_t key = first_hidden; key < length; ++key) {
      set_element(keys, key * head_size, key % 3 == 0 ? std::nan("") : key % 3 == 1 ? HUGE_VAL : 6e4);
    }
    for (const double fill : {-HUGE_VAL, -3e38, -1e9}) {
      Tensor bias = random_tensor(DataType::float32, {1, 1, length, length}, 4);
      for (int64_t i = 0; i < length * length; ++i) {
        if (i % length >= first_hidden || i / length % 10 == 9) set_element(bias, i, fill);
      }
      for (const bool causal : {false, true}) {
        expect_matches(fmt::format(R"(
          q = input {0}[1, 1, 70, 64]
          k = input {0}[1, 1, 70, 64]
          v = input {0}[1, 1, 70, 64]
          bias = input float32[1, 1, 70, 70]
          y = attention(q, k, v, bias) scale=0.5 has_bias=true causal={1} mask_limit={2}
          output y)",
                                   to_string(type), causal, fill / 2),
                       {random_tensor(type, shape, 1), keys, random_tensor(type, shape, 3), bias});
      }
    }
  }
}

}  // namespace
}  // namespace ingot::test
