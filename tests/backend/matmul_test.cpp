#include <cmath>

#include "backend/device_test.h"
#include "base/data_type.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(MatMuls);

std::string linear_layer(int k, int columns, std::string_view epilogue) {
  return fmt::format(R"(
    x = input TYPE[m, {0}]
    r = input TYPE[m, {1}]
    w = constant TYPE[{0}, {1}] random(1)
    b = constant TYPE[{1}] random(2)
    y = matmul(x, w, b, r) has_bias=true {2}
    output y)",
                     k, columns, epilogue);
}

TEST_P(MatMuls, TakeAnyNumberOfRows) {
  expect_matches_in(gemm_types(), linear_layer(64, 136, "residual=before_activation"),
                    {{130}, {1}, {2}, {3}, {4}, {5}, {7}, {0}, {300}});
}

TEST_P(MatMuls, TakeOddSizes) {
  for (const auto& [k, columns] : {std::pair(1, 1), {1, 33}, {37, 1}, {19, 47}, {3, 81}}) {
    expect_matches_in(gemm_types(), linear_layer(k, columns, "residual=after_activation"), {{9}, {1}});
  }
}

TEST_P(MatMuls, TakeALargeK) {
  expect_matches_in(gemm_types(), linear_layer(1160, 72, "activation=relu residual=before_activation"), {{13}});
}

TEST_P(MatMuls, ShareOutAmongManyThreads) {
  threads_ = 13;
  expect_matches_in({DataType::float32}, linear_layer(96, 200, "residual=after_activation"), {{50}, {7}});
}

TEST_P(MatMuls, ApplyEveryActivation) {
  for (const char* activation : {"relu", "leaky_relu alpha=0.1", "clip alpha=-0.5 beta=2", "sigmoid", "tanh", "silu",
                                 "hard_swish", "gelu", "gelu_tanh"}) {
    expect_matches_in(gemm_types(),
                      linear_layer(24, 40, fmt::format("activation={} residual=after_activation", activation)), {{11}});
  }
}

TEST_P(MatMuls, KeepNaNWithinItsRow) {
  std::vector<Scalar> values(100, 0.25);
  values[21] = std::nan("");
  expect_matches(R"(
    x = input float32[5, 20]
    w = constant float32[20, 24] random(1)
    y = matmul(x, w)
    output y)",
                 {tensor_of(DataType::float32, {5, 20}, values)});
}

TEST_P(MatMuls, KeepNaNWithinARowOfOddLength) {
  std::vector<Scalar> values(35, 0.25);
  values[14] = std::nan("");
  expect_matches(R"(
    x = input bfloat16[5, 7]
    w = constant bfloat16[7, 24] random(1)
    y = matmul(x, w)
    output y)",
                 {tensor_of(DataType::bfloat16, {5, 7}, values)});
}

TEST_P(MatMuls, MultiplyTwoInputs) {
  expect_matches_in({DataType::float32, DataType::float16}, R"(
    a = input TYPE[b, m, k]
    c = input TYPE[b, k, n]
    y = matmul(a, c)
    output y)",
                    {{3, 20, 32, 72}, {1, 1, 1, 1}, {2, 5, 0, 3}, {2, 7, 600, 17}, {5, 1, 9, 1}, {2, 6, 1, 6}});
}

TEST_P(MatMuls, ReadTransposedOperands) {
  expect_matches_in({DataType::float32, DataType::float16}, R"(
    a = input TYPE[b, k, m]
    c = input TYPE[b, n, k]
    left = transpose(a) order=[0, 2, 1]
    right = transpose(c) order=[0, 2, 1]
    y = matmul(left, right)
    output y)",
                    {{2, 40, 24, 72}, {3, 5, 1, 7}, {1, 1, 4, 3}});
}

TEST_P(MatMuls, ShareOperandsAcrossTheBatch) {
  expect_matches_in({DataType::float32, DataType::float16}, R"(
    x = input TYPE[b, 16, 24]
    w = constant TYPE[8, 16] random(1)
    positions = constant TYPE[16, 40] random(2)
    v = constant TYPE[24, 40] random(3)
    left = broadcast(w) [b, 8, 16]
    y = matmul(left, x)
    residual = broadcast(positions) [b, 16, 40]
    z = matmul(x, v, residual) residual=after_activation
    output y
    output z)",
                    {{3}, {1}});
}

TEST_P(MatMuls, TakeABatchOfConstants) {
  expect_matches_in({DataType::float32, DataType::bfloat16}, R"(
    x = input TYPE[3, m, 16]
    w = constant TYPE[3, 16, 72] random(1)
    y = matmul(x, w)
    output y)",
                    {{10}, {1}});
}

TEST_P(MatMuls, ReadAndWritePartsOfWiderTensors) {
  expect_matches_in({DataType::float32, DataType::float16}, R"(
    x = input TYPE[m, 56]
    w = constant TYPE[24, 16] random(1)
    v = constant TYPE[32, 21] random(2)
    first = slice(x) axis=1 start=32 count=24
    second = slice(x) axis=1 start=3 count=32
    p = matmul(first, w)
    q = matmul(second, v) activation=relu
    y = concat(p, q, p) axis=1
    output y)",
                    {{14}, {1}});
}

}  // namespace
}  // namespace ingot::test
