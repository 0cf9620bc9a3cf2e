#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "graph/builder.h"
#include "graph/inspect.h"
#include "graph/text/text.h"
#include "inspect/row_independence.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

constexpr int64_t row_width = 12;

/// Reshapes and transposes a batch, works along one of the new axes, and moves everything back.
class RowScrambler {
 public:
  explicit RowScrambler(uint64_t seed) : random_(seed) {}

  Graph make() {
    builder_.output("y", scrambled(builder_.input("x", {DataType::float32, {rows_, row_width}}), 1 + below(3)));
    return builder_.finish();
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  Value scrambled(Value x, int depth) {
    if (depth == 0) return along_axis(x, below(x.rank()));
    Dims shape(2 + below(3), 1);
    const int rank = static_cast<int>(shape.size());
    for (const Expr& factor : Dims{rows_, 2, 2, 3}) {
      Expr& dim = shape[factor == rows_ && below(2) == 0 ? 0 : below(rank)];
      dim = dim * factor;
    }
    Axes order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    const Value inner = scrambled(builder_.transpose(builder_.reshape(x, shape), order), depth - 1);
    return builder_.reshape(builder_.transpose(inner, inverse_order(order)), x.shape());
  }

  Value along_axis(Value x, int axis) {
    const Expr& extent = x.shape()[axis];
    Position source = identity_position(x.shape());
    const Expr at = source[axis];
    const int amount = 1 + below(4);
    switch (below(8)) {
      case 0: return builder_.softmax(x, axis);
      case 1: return builder_.scan(x, {.axis = axis});
      case 2: return builder_.broadcast(builder_.reduce(x, Reduction::max, {axis}), x.shape());
      case 3: return builder_.map(Function::add, {x, builder_.iota(x.type(), mod(at, amount + 1))});
      case 4: {
        const Value both = builder_.concat({x, builder_.map(Function::neg, {x})}, axis);
        return builder_.slice(both, axis, below(2) == 0 ? extent : min(extent, 1), extent);
      }
      case 5: source[axis] = mod(at + amount, extent); break;
      case 6: source[axis] = floor_div(at, amount) * amount; break;
      default: source[axis] = extent - 1 - at;
    }
    return builder_.reindex(builder_.map(Function::exp, {x}), x.shape(), {source});
  }

  std::mt19937_64 random_;
  Builder builder_;
  Expr rows_ = Expr::size(0, "n");
};

Tensor row_of(const Tensor& batch, int64_t row) {
  Tensor one(DataType::float32, {1, row_width});
  std::memcpy(one.raw_data(), static_cast<const std::byte*>(batch.raw_data()) + row * one.byte_count(),
              one.byte_count());
  return one;
}

TEST(RowIndependence, WhatIsProvedOfARandomGraphHoldsInTheOracle) {
  constexpr int graphs = 2000;
  int proved = 0;
  for (int seed = 0; seed < graphs; ++seed) {
    const Graph graph = RowScrambler(seed).make();
    if (!why_unbatchable(graph).empty()) continue;
    ++proved;
    for (const int64_t rows : {2, 5}) {
      const Tensor x = random_tensor(DataType::float32, {rows, row_width}, seed);
      const Tensor y = reference::evaluate(graph, std::vector{x})[0];
      for (int64_t row = 0; row < rows; ++row) {
        ASSERT_TRUE(close_to(row_of(y, row), reference::evaluate(graph, std::vector{row_of(x, row)})[0], 0))
            << to_string(graph);
      }
    }
  }
  EXPECT_GT(proved, graphs / 5);
  EXPECT_LT(proved, graphs * 4 / 5);
}

}  // namespace
}  // namespace ingot::test
