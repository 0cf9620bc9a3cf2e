// The kinds of step whose result depends on an order: Scatter, Scan, TopK and NonMaxSuppression.

#include <cmath>

#include "backend/device_test.h"
#include "base/data_type.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(OrderedSteps);

std::string scatter_of(std::string_view type, std::string_view attributes) {
  return fmt::format(R"(
    data = input {0}[8, n]
    updates = input {0}[m, n]
    places = input int64[m, n]
    y = scatter(data, updates, places) target=[d0, i1] {1}
    output y)",
                     type, attributes);
}

TEST_P(OrderedSteps, ScatterLetsTheLastUpdateWin) {
  expect_matches_in(all_types(), scatter_of("TYPE", ""), {{5, 20}, {3, 0}, {300, 9}});
}

TEST_P(OrderedSteps, ScatterCombines) {
  for (const char* reduction : {"sum", "product", "min", "max"}) {
    expect_matches_in({DataType::float32, DataType::float16, DataType::int8, DataType::uint64},
                      scatter_of("TYPE", fmt::format("combine={}", reduction)), {{5, 20}});
  }
}

TEST_P(OrderedSteps, ScatterSumsManyUpdatesOfOneElement) {
  expect_matches(scatter_of("int32", "combine=sum"), {{70, 3}});
  expect_matches(R"(
    data = input int32[2, 8, 3]
    updates = input int32[2, 5, 9, 3]
    places = input int64[2, 5, 9, 3]
    y = scatter(data, updates, places) target=[i0, d0, i3] combine=sum
    output y)");
}

TEST_P(OrderedSteps, ScatterReportsSubscriptsOutOfRange) {
  for (const int64_t stray : {8, -1}) {
    expect_fault(scatter_of("float32", ""), {Tensor(DataType::float32, {8, 3}), Tensor(DataType::float32, {2, 3}),
                                             tensor_of(DataType::int64, {2, 3}, {1, 2, stray})});
  }
}

TEST_P(OrderedSteps, ScansRunBothWays) {
  expect_matches_in({DataType::float32, DataType::float64, DataType::float16, DataType::int8, DataType::int64}, R"(
    x = input TYPE[a, b, c]
    sums = scan(x) reduction=sum axis=2
    earlier = scan(x) reduction=product axis=0 exclusive=true
    later = scan(x) reduction=max axis=1 exclusive=true reverse=true
    output sums
    output earlier
    output later)",
                    {{3, 5, 7}, {2, 2, 2100}, {1, 1, 1}});
}

TEST_P(OrderedSteps, ScansTakeAFewLongLines) {
  expect_matches(R"(
    x = input int32[n, 2]
    sums = scan(x) reduction=sum axis=0 exclusive=true reverse=true
    output sums)",
                 {{4200}, {3}, {0}});
}

TEST_P(OrderedSteps, TopKKeepsTiesInOrder) {
  expect_matches_in({DataType::float32, DataType::float64, DataType::bfloat16, DataType::int32, DataType::uint8}, R"(
    x = input TYPE[m, n]
    best, where_best = top_k(x) k=3 axis=1
    sorted, order = top_k(x) k=m axis=0 largest=false
    output best
    output where_best
    output sorted
    output order)",
                    {{6, 50}, {1, 3}, {2, 3000}, {300, 4}});
}

TEST_P(OrderedSteps, TopKTakesManyOfALongLine) {
  expect_matches_in({DataType::float32, DataType::uint8}, R"(
    x = input TYPE[2, 700]
    best, where_best = top_k(x) k=20 axis=1
    output best
    output where_best)");
}

TEST_P(OrderedSteps, TopKOrdersSpecialValues) {
  for (const DataType type : {DataType::float32, DataType::float16, DataType::int64, DataType::uint64}) {
    const std::vector<Scalar> values = {0.0, std::nan(""),   -0.0, -3, highest_of(type), 0.0, -std::nan(""),
                                        2,   lowest_of(type)};
    expect_matches(fmt::format(R"(
      x = input {}[9]
      down, down_order = top_k(x) k=9 axis=0
      up, up_order = top_k(x) k=8 axis=0 largest=false
      output down
      output down_order
      output up_order)",
                               to_string(type)),
                   {tensor_of(type, {9}, values)});
  }
}

TEST_P(OrderedSteps, NmsKeepsBoxesThatStandApart) {
  const Shape groups = {3, 300};
  Tensor boxes = random_tensor(DataType::float32, {3, 300, 4}, 1);
  for (float* box = boxes.data<float>(); box < boxes.data<float>() + boxes.element_count(); box += 4) {
    box[2] = box[0] + std::max(box[2], 0.0F);
    box[3] = box[1] + std::abs(box[3]);
  }
  for (const int64_t most : {1000, 7, 0}) {
    expect_matches(R"(
      boxes = input float32[3, 300, 4]
      eligible = input bool[3, 300]
      limit = input float32[]
      most = input int64[]
      kept = nms(boxes, eligible, limit, most)
      output kept)",
                   {boxes, random_tensor(DataType::boolean, groups, 2), Tensor::from<float>({}, {0.2F}),
                    Tensor::from<int64_t>({}, {most})});
  }
}

}  // namespace
}  // namespace ingot::test
