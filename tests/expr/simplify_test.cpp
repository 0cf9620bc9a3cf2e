#include "expr/sizes.h"
#include "support/tensors.h"

namespace ingot {
namespace {

Expr batch() {
  return Expr::size(0, "batch");
}

Expr length() {
  return Expr::size(1, "length");
}

std::string text_of(const Position& position) {
  return shape_text(position);
}

TEST(Simplify, EqualPolynomialsHaveEqualForms) {
  EXPECT_EQ((batch() + 1) * (batch() - 1), batch() * batch() - 1);
  EXPECT_EQ(batch() * length() - length() * batch(), 0);
}

TEST(Simplify, AReshapeAndItsReverseCancel) {
  const std::vector<Dims> shapes = {{batch(), 8, 7, 8, 7, 128},
                                    {batch(), length(), 12, 64},
                                    {2, 3, 5},
                                    {batch(), length() + 5, 4},
                                    {3, ceil_div(length(), 2), batch() + length()}};
  for (const Dims& shape : shapes) {
    const Position position = identity_position(shape);
    EXPECT_EQ(text_of(unflatten(flatten(position, shape), shape)), text_of(position));
    const Expr offset = Expr::index(0, product(shape));
    EXPECT_EQ(to_string(flatten(unflatten(offset, shape), shape)), "i0") << shape_text(shape);
  }
}

TEST(Simplify, SplittingAnAxisTouchesOnlyThatAxis) {
  const Dims merged = {batch(), length(), 768};
  const Position split = unflatten(flatten(identity_position(merged), merged), {batch(), length(), 12, 64});
  EXPECT_EQ(text_of(split), "[i0, i1, i2/64, i2%64]");
}

TEST(Simplify, AnInferredDimensionIsAnExactQuotient) {
  EXPECT_EQ(exact_quotient(batch() * length() * 768, batch() * length() * 64), Expr(12));
  EXPECT_EQ(exact_quotient((length() + 3) * batch() * 8, (length() + 3) * 2), batch() * 4);
  EXPECT_FALSE(exact_quotient(batch() * 6 + 1, 2));
}

TEST(Simplify, NestedDivisionsMerge) {
  EXPECT_EQ(ceil_div(ceil_div(length(), 2), 2), ceil_div(length(), 4));
}

TEST(Simplify, SliceSentinelsDisappear) {
  EXPECT_EQ(min(length(), std::numeric_limits<int64_t>::max()), length());
  EXPECT_EQ(max(length(), std::numeric_limits<int64_t>::min()), length());
  EXPECT_EQ(is_equal(batch(), -1), 0);
}

TEST(Simplify, ProofsUseSymbolicExtents) {
  const Expr row = Expr::index(0, batch() * length());
  EXPECT_TRUE(proves_less(floor_div(row, length()), batch()));
  EXPECT_TRUE(proves_at_most(min(length(), 512), length()));
  EXPECT_FALSE(proves_less(row, length()));
}

TEST(Simplify, OverflowIsAnError) {
  EXPECT_TRUE(test::fails_with(Error::Code::invalid_argument, "overflows", [] { return product(Dims(4, 1 << 20)); }));
}

TEST(Strides, AreFoundWhereAnIndexIsLinear) {
  const Position at = identity_position({batch(), length(), 8});
  const Expr offset = at[0] * length() * 8 + mod(at[1] + 3, 7) * 8 + at[2] + 5;
  EXPECT_EQ(stride_along(offset, 0), length() * 8);
  EXPECT_FALSE(stride_along(offset, 1));
  EXPECT_FALSE(as_strided(offset, 3));
  EXPECT_EQ(as_strided(at[2] * 2 + length(), 3)->offset, length());
}

}  // namespace
}  // namespace ingot
