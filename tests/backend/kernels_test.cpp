#include <cmath>

#include "backend/device_test.h"
#include "base/data_type.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(Movement);
INGOT_DEVICE_SUITE(Reductions);

std::vector<DataType> one_type_of_each_width() {
  return {DataType::float32, DataType::float16, DataType::uint8, DataType::int64};
}

TEST_P(Movement, Broadcasts) {
  expect_matches(R"(
    x = input float32[m, n]
    row = input float32[n]
    column = input float32[m, 1]
    rows = broadcast(row) [m, n]
    columns = broadcast(column) [m, n]
    scaled = mul(x, rows)
    y = add(scaled, columns)
    output y)",
                 {{37, 100}, {1, 1}, {1, 5000}, {700, 3}, {0, 4}, {300, 129}});
}

TEST_P(Movement, Transposes) {
  expect_matches_in(one_type_of_each_width(), R"(
    x = input TYPE[b, m, n]
    y = transpose(x) order=[0, 2, 1]
    output y)",
                    {{2, 67, 130}, {1, 3, 2500}, {1, 2500, 3}, {3, 1, 1}, {1, 200, 200}});
}

TEST_P(Movement, SamplesPlanesAtComputedPlaces) {
  std::vector<Scalar> places;
  for (int i = 0; i < 600; ++i) places.emplace_back(i * 7 % 13);
  expect_matches(R"(
    x = constant float32[2, 40, 13, 13] random(1)
    p = input int64[600]
    rows = reindex(p) [2, 40, 300] source=[i2]
    columns = reindex(p) [2, 40, 300] source=[i2 + 300]
    a = gather(x, rows, columns) source=[i0, i1, d0, d1]
    b = gather(x, columns, rows) source=[i0, i1, d0, d1]
    y = add(a, b)
    output y)",
                 {tensor_of(DataType::int64, {600}, places)});
}

TEST_P(Movement, StretchesAndMirrorsLines) {
  expect_matches_in(one_type_of_each_width(), R"(
    x = input TYPE[m, 50]
    stretched = reindex(x) [m, 117] source=[i0, i1*3/7]
    shrunk = reindex(x) [m, 21] source=[i0, i1*7/3]
    mirrored = reindex(x) [m, 55] source=[i0, max(i1 - 5, 5 - i1)]
    output stretched
    output shrunk
    output mirrored)",
                    {{70}, {1}});
}

TEST_P(Reductions, PoolManyPlanes) {
  expect_matches(R"(
    x = input float32[2, 48, 20, 20]
    windows = reindex(x) [2, 48, 10, 10, 3, 3] source=[i0, i1, i2*2 + i4 - 1, i3*2 + i5 - 1] )"
                 R"(guards=[i2*2 + i4 - 1, i3*2 + i5 - 1] fill=-9.0
    y = reduce(windows) reduction=max axes=[4, 5]
    output y)");
}

TEST_P(Movement, PartitionsRolledWindows) {
  expect_matches(R"(
    x = input float32[b, 14, 14, 24]
    y = reindex(x) [b*4, 49, 24] source=[i0/4, (i0/2%2*7 + i1/7 + 3)%14, (i0%2*7 + i1%7 + 3)%14, i2]
    output y)",
                 {{2}, {1}});
}

TEST_P(Movement, DividesTheInnermostIndex) {
  expect_matches(R"(
    x = input float32[3, n]
    doubled = reindex(x) [3, n*2] source=[i0, i1/2]
    rolled = reindex(x) [3, n] source=[i0, (i1 + 5)%n]
    reversed = reindex(x) [3, n] source=[i0, n - 1 - i1]
    output doubled
    output rolled
    output reversed)",
                 {{50}, {1}, {1031}});
}

TEST_P(Movement, PadsAndDilates) {
  expect_matches_in(one_type_of_each_width(), R"(
    x = input TYPE[m, n]
    padded = reindex(x) [m + 3, n + 5] source=[i0 - 1, i1 - 2] guards=[i0 - 1, m - i0, i1 - 2, n + 1 - i1] fill=5
    spaced = reindex(x) [m, n*3] source=[i0, i1/3] guards=[0 - i1%3] fill=1
    skipped = reindex(x) [m, n] source=[i0, i1*3 - 4] guards=[i1*3 - 4, n + 3 - i1*3] fill=2
    output padded
    output spaced
    output skipped)",
                    {{9, 40}, {2, 1500}, {0, 3}, {4, 0}, {1, 1}});
}

TEST_P(Movement, Concatenates) {
  expect_matches(R"(
    a = input float32[m, 5]
    b = input float32[m, n]
    negated = neg(b)
    wide = concat(a, negated, a) axis=1
    y = relu(wide)
    tall = concat(b, negated) axis=0
    output y
    output tall)",
                 {{7, 33}, {3, 0}, {2, 2100}});
}

TEST_P(Movement, ConcatenatesComputedArms) {
  expect_matches(R"(
    a = input float32[m, 40]
    b = input float32[m, 40]
    sum = add(a, b)
    first = tanh(sum)
    product = mul(a, b)
    second = exp(product)
    third = reindex(b) [m, 40] source=[i0/2, 39 - i1]
    wide = concat(first, second, third) axis=1
    y = neg(wide)
    output y)",
                 {{300}, {1}});
}

TEST_P(Movement, CountsAndFills) {
  expect_matches_in({DataType::float32, DataType::int64, DataType::int8, DataType::float16}, R"(
    x = input TYPE[m, n]
    ramp = iota TYPE[m, n] value=i0*3 - i1 + i0*i1%7 + min(i1, 4)
    y = add(x, ramp)
    sevens = full TYPE[m, 3] value=7
    output y
    output sevens)",
                    {{5, 70}, {1, 1}});
}

constexpr const char* gathers = R"(
  table = input float32[n, 40]
  ids = input int64[2, 9]
  spread = reindex(ids) [2, 9, 40] source=[i0, i1]
  rows = gather(table, spread) source=[d0, i2]
  elements = gather(table, ids) source=[d0, i1]
  output rows
  output elements)";

TEST_P(Movement, Gathers) {
  expect_matches(gathers, {{8}, {100}});
}

TEST_P(Movement, ReportsSubscriptsOutOfRange) {
  for (const int64_t stray : {int64_t{8}, int64_t{-1}, int64_t{1} << 40, lowest_of(DataType::int64).integer()}) {
    expect_fault(gathers, {Tensor(DataType::float32, {8, 40}), tensor_of(DataType::int64, {2, 9}, {0, 7, 3, stray})});
  }
  expect_fault(gathers, {Tensor(DataType::float32, {0, 40}), Tensor(DataType::int64, {2, 9})});
}

TEST_P(Reductions, CombineRowsAndColumnsOfEveryType) {
  std::vector<DataType> numbers = all_types();
  std::erase(numbers, DataType::boolean);
  expect_matches_in(numbers, R"(
    x = input TYPE[m, n]
    sums = reduce(x) reduction=sum axes=[1]
    highest = reduce(x) reduction=max axes=[1]
    products = reduce(x) reduction=product axes=[0]
    lowest = reduce(x) reduction=min axes=[0]
    output sums
    output highest
    output products
    output lowest)",
                    {{3, 130}, {2, 0}, {1, 1}});
}

TEST_P(Reductions, TellAllAndAny) {
  expect_matches(R"(
    x = input bool[40, n]
    all = reduce(x) reduction=min axes=[1]
    any = reduce(x) reduction=max axes=[1]
    output all
    output any)",
                 {{3}, {0}, {100}});
}

TEST_P(Reductions, CombineSeparateAxes) {
  expect_matches(R"(
    x = input float32[a, b, c, d]
    odd = reduce(x) reduction=sum axes=[1, 3]
    even = reduce(x) reduction=max axes=[0, 2]
    inner = reduce(x) reduction=sum axes=[1, 2]
    all = reduce(x) reduction=sum axes=[0, 1, 2, 3]
    output odd
    output even
    output inner
    output all)",
                 {{3, 7, 5, 40}, {1, 10, 10, 1100}, {2, 2, 3, 5000}, {50, 3, 20, 2}});
}

TEST_P(Reductions, LetNaNWin) {
  std::vector<Scalar> values(211, 1.0);
  values[100] = std::nan("");
  values[5] = -HUGE_VAL;
  expect_matches(R"(
    x = input float32[9, 70]
    highest = reduce(x) reduction=max axes=[1]
    lowest = reduce(x) reduction=min axes=[0]
    output highest
    output lowest)",
                 {tensor_of(DataType::float32, {9, 70}, values)});
}

TEST_P(Reductions, StayAccurateOverLongAxes) {
  // One float32 after another would be off by a part in a thousand.
  expect_matches("x = input float32[2, 200000]\n y = reduce(x) reduction=sum axes=[1]\n output y",
                 {tensor_of(DataType::float32, {2, 200000}, {0.1})});
  expect_matches("x = input float32[20000, 20]\n y = reduce(x) reduction=sum axes=[0]\n output y",
                 {tensor_of(DataType::float32, {20000, 20}, {0.1})});
}

TEST_P(Reductions, Pool) {
  expect_matches_in({DataType::float32, DataType::float16},
                    R"(
    x = input TYPE[2, 13, 13, c]
    windows = reindex(x) [2, 7, 7, c, 3, 3] source=[i0, i1*2 + i4 - 1, i2*2 + i5 - 1, i3] )"
                    R"(guards=[i1*2 + i4 - 1, 13 - i1*2 - i4, i2*2 + i5 - 1, 13 - i2*2 - i5] fill=-inf
    y = reduce(windows) reduction=max axes=[4, 5]
    output y)",
                    {{64}, {1}, {19}});
}

TEST_P(Reductions, ComputeSoftmax) {
  for (const char* axis : {"1", "2"}) {
    expect_matches_in({DataType::float32, DataType::float16},
                      fmt::format("x = input TYPE[2, m, n]\n y = softmax(x) axis={}\n output y", axis),
                      {{20, 49}, {2, 9001}, {1, 1}, {300, 3}});
  }
}

TEST_P(Reductions, NormalizeWithTheirNeighbours) {
  expect_matches_in(gemm_types(), R"(
    x = input TYPE[m, n]
    residual = input TYPE[m, n]
    gain = input TYPE[n]
    sum = add(x, residual)
    normal = normalize(sum) axes=[1] epsilon=1e-5
    gains = broadcast(gain) [m, n]
    y = mul(normal, gains)
    output sum
    output y)",
                    {{50, 768}, {197, 24}, {2, 5000}});
}

}  // namespace
}  // namespace ingot::test
