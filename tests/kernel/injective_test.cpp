#include <gtest/gtest.h>

#include <random>
#include <set>

#include "base/shape.h"
#include "expr/sizes.h"
#include "kernel/indexing.h"

namespace ingot::kernel {
namespace {

TEST(Injectivity, IsSeenThroughShiftedWindowsAtAnyBatchSize) {
  const Position i = identity_position({Expr::size(0, "n") * 64, 49});
  const Expr row = mod(mod(floor_div(i[0], 8), 8) * 7 + floor_div(i[1], 7) + 3, 56);
  const Expr column = mod(mod(i[0], 8) * 7 + mod(i[1], 7) + 3, 56);
  EXPECT_TRUE(is_injective({floor_div(i[0], 64), row, column}, {0, 1}));
  EXPECT_FALSE(is_injective({floor_div(i[0], 128), row, column}, {0, 1}));
}

TEST(Injectivity, IsNeverClaimedForAMapThatRepeatsAPosition) {
  int claims = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    std::mt19937_64 random(seed);
    const auto between = [&](int least, int most) { return least + static_cast<int>(random() % (most - least + 1)); };
    const Shape shape = {between(2, 12), between(2, 6)};
    Position position = identity_position(to_dims(shape));
    for (int changes = between(1, 4); changes > 0; --changes) {
      const Expr other = position[between(0, static_cast<int>(position.size()) - 1)];
      Expr& coordinate = position[between(0, static_cast<int>(position.size()) - 1)];
      const Expr old = coordinate;
      switch (between(0, 3)) {
        case 0: coordinate = old * between(-6, 6) + other; break;
        case 1: coordinate = mod(old + between(0, 3), between(2, 12)); break;
        case 2:
          coordinate = floor_div(old, between(2, 3));
          position.push_back(mod(old, between(2, 4)));
          break;
        default: position = {position.front() * between(-8, 8) + position.back()};
      }
    }
    if (!is_injective(position, {0, 1})) continue;
    ++claims;
    std::set<Shape> seen;
    Shape indices(2);
    do {
      Shape values;
      for (const Expr& coordinate : position) values.push_back(ingot::evaluate(coordinate, {}, indices));
      ASSERT_TRUE(seen.insert(values).second) << shape_text(position) << " over " << shape_text(shape);
    } while (advance(std::span(indices), shape));
  }
  EXPECT_GT(claims, 500);
}

}  // namespace
}  // namespace ingot::kernel
