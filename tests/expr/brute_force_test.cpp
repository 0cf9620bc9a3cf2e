#include <gtest/gtest.h>

#include <random>

#include "base/shape.h"
#include "expr/sizes.h"

namespace ingot {
namespace {

/// An expression beside its value at every point, worked out without the simplifier.
struct Tabulated {
  Expr expr;
  std::vector<int64_t> values;
};

struct Point {
  Sizes sizes;
  std::vector<int64_t> indices;
};

class RandomExpressions {
 public:
  RandomExpressions() {
    const Dims extents = {n_, 6, n_ * 4};
    for (const int64_t n : {1, 2, 3, 5}) {
      Point point{{}, {0, 0, 0}};
      point.sizes.set(0, n);
      do {
        points.push_back(point);
      } while (advance(point.indices, evaluate(extents, point.sizes)));
    }
    for (const Expr& leaf : identity_position(extents)) leaves_.push_back(tabulate(leaf));
    leaves_.push_back(tabulate(n_));
    for (const Expr& divisor : Dims{2, 3, 4, 6, 12, 24, n_, n_ * 2, n_ * 4, n_ + 1})
      divisors_.push_back(tabulate(divisor));
  }

  Tabulated draw(int depth) {
    if (depth == 0) return pick(5) == 0 ? tabulate(pick(15) - 5) : leaves_[pick(4)];
    const Tabulated a = draw(depth - 1);
    const Tabulated& divisor = divisors_[pick(10)];
    switch (pick(9)) {
      case 0: return sum(a, draw(pick(depth)));
      case 1: return difference(a, draw(pick(depth)));
      case 2: return sum(times(a, divisor), draw(pick(depth)));
      case 3:
      case 4: return quotient(a, divisor);
      case 5: return remainder(a, divisor);
      case 6: return sum(times(remainder(quotient(a, divisor), divisors_[pick(10)]), divisor), remainder(a, divisor));
      case 7: return combine(a, draw(pick(depth)), min, [](int64_t x, int64_t y) { return std::min(x, y); });
      default: return combine(a, draw(pick(depth)), max, [](int64_t x, int64_t y) { return std::max(x, y); });
    }
  }

  std::vector<Point> points;

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  Tabulated tabulate(const Expr& e) const {
    Tabulated result{e, {}};
    for (const Point& point : points) result.values.push_back(evaluate(e, point.sizes, point.indices));
    return result;
  }

  static Tabulated combine(const Tabulated& a, const Tabulated& b, Expr (*symbolic)(const Expr&, const Expr&),
                           int64_t (*numeric)(int64_t, int64_t)) {
    Tabulated result{symbolic(a.expr, b.expr), a.values};
    for (size_t i = 0; i < a.values.size(); ++i) result.values[i] = numeric(a.values[i], b.values[i]);
    return result;
  }
  static Tabulated sum(const Tabulated& a, const Tabulated& b) {
    return combine(a, b, operator+, [](int64_t x, int64_t y) { return x + y; });
  }
  static Tabulated difference(const Tabulated& a, const Tabulated& b) {
    return combine(a, b, operator-, [](int64_t x, int64_t y) { return x - y; });
  }
  static Tabulated times(const Tabulated& a, const Tabulated& b) {
    return combine(a, b, operator*, [](int64_t x, int64_t y) { return x * y; });
  }
  static Tabulated quotient(const Tabulated& a, const Tabulated& b) {
    return combine(a, b, floor_div, [](int64_t x, int64_t y) { return (x - (x % y + y) % y) / y; });
  }
  static Tabulated remainder(const Tabulated& a, const Tabulated& b) {
    return combine(a, b, mod, [](int64_t x, int64_t y) { return (x % y + y) % y; });
  }

  Expr n_ = Expr::size(0, "n", {1, 5});
  std::mt19937 random_{7};
  std::vector<Tabulated> leaves_;
  std::vector<Tabulated> divisors_;
};

TEST(BruteForce, SimplifiedExpressionsKeepTheirValuesAndRanges) {
  RandomExpressions expressions;
  for (int round = 0; round < 2500; ++round) {
    const Tabulated drawn = expressions.draw(1 + round % 5);
    for (size_t i = round % 3; i < expressions.points.size(); i += 3) {
      const Point& point = expressions.points[i];
      const int64_t want = drawn.values[i];
      ASSERT_EQ(evaluate(drawn.expr, point.sizes, point.indices), want) << to_string(drawn.expr);
      ASSERT_TRUE(drawn.expr.range().min <= want && want <= drawn.expr.range().max) << to_string(drawn.expr);
      if (i % 61 != 0) continue;
      ASSERT_EQ(evaluate(with_sizes(drawn.expr, point.sizes), {}, point.indices), want) << to_string(drawn.expr);
    }
  }
}

TEST(BruteForce, WhatIsProvedHoldsEverywhere) {
  RandomExpressions expressions;
  int proofs = 0;
  for (int round = 0; round < 2500; ++round) {
    const Tabulated a = expressions.draw(1 + round % 3);
    const Tabulated b = expressions.draw(round % 4);
    if (!proves_at_most(a.expr, b.expr)) continue;
    ++proofs;
    for (size_t i = 0; i < a.values.size(); ++i) {
      ASSERT_LE(a.values[i], b.values[i]) << to_string(a.expr) << " <= " << to_string(b.expr);
    }
  }
  EXPECT_GT(proofs, 100);
}

}  // namespace
}  // namespace ingot
