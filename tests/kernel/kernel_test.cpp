#include "kernel/kernel.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "kernel/evaluate.h"
#include "kernel/indexing.h"
#include "support/tensors.h"

namespace ingot::kernel {
namespace {

using testing::ElementsAre;

Kernel copying(const Dims& rows, const Expr& from) {
  return {rows, {}, {{Load{0, from}}, {Store{0, flatten(identity_position(rows), rows), 0}}}};
}

/// Each row of in1 that in0 names, less its largest element.
Kernel gathering() {
  const Expr row = Expr::index(0, 2);
  const Expr column = Expr::index(1, 3);
  return {{2},
          {3},
          {{Literal{7.0}},
           {Load{0, row}, DataType::int64},
           {Subscript{1, 2}, DataType::int64},
           {Load{1, Expr::datum(2, 2) * 3 + column}},
           {Fold{Reduction::max, 3}},
           {Apply{Function::sub, {3, 4}}},
           {Store{0, row * 3 + column, 5}}}};
}

TEST(Kernel, OperandsIncludeSubscriptRegisters) {
  EXPECT_THAT(operands_of(gathering().body[3]), ElementsAre(2));
  EXPECT_THAT(operands_of(gathering().body[5]), ElementsAre(3, 4));
  EXPECT_THAT(varies_by_column(gathering()), ElementsAre(false, false, false, true, false, true, true));
}

TEST(Kernel, SimplifyingDropsUnusedInstructionsAndRenamesData) {
  EXPECT_EQ(to_string(simplify(gathering())), R"(rows [2] columns [3]
  r0: int64 = in0[i0]
  d1 = r0 below 2
  r2: float32 = in1[i1 + d1*3]
  r3: float32 = fold max(r2)
  r4: float32 = sub(r2, r3)
  out0[i0*3 + i1] = r4
)");
}

TEST(Kernel, AxesMergeOnlyWhereEveryExpressionAllows) {
  const Dims rows = {Expr::size(0, "n"), 1, 3, 4};
  const Position i = identity_position(rows);
  EXPECT_EQ(shape_text(simplify(copying(rows, flatten(i, rows))).rows), "[n*12]");
  EXPECT_EQ(shape_text(simplify(copying(rows, i[3])).rows), "[n*3, 4]");
  EXPECT_EQ(shape_text(simplify(copying(rows, i[2])).rows), "[n, 3, 4]");
}

TEST(Kernel, AxesSplitWhereThatRemovesADivision) {
  const Expr i = Expr::index(0, 12);
  EXPECT_THAT(split_axes(copying({12}, mod(i, 4) * 3 + floor_div(i, 4))).rows, ElementsAre(3, 4));
  EXPECT_THAT(split_axes(copying({12}, floor_div(i, 5))).rows, ElementsAre(12));
}

TEST(Evaluator, RunsSubscriptsAndFoldsAndReportsAFault) {
  std::vector<Tensor> inputs = {Tensor::from<int64_t>({2}, {1, 0}), Tensor::from<float>({6}, {1, 2, 3, 9, 7, 4})};
  Tensor output(DataType::float32, {6});
  EXPECT_TRUE(evaluate(gathering(), {}, inputs, {&output, 1}));
  EXPECT_TRUE(test::close_to(output, Tensor::from<float>({6}, {0, -2, -5, -2, -1, 0})));
  inputs[0] = Tensor::from<int64_t>({2}, {2, 0});
  EXPECT_FALSE(evaluate(gathering(), {}, inputs, {&output, 1}));
}

TEST(Evaluator, KeepsHalvesInFp32UntilTheyAreStored) {
  constexpr DataType half = DataType::float16;
  const Kernel kernel = {{},
                         {},
                         {{Literal{2048.0}, half},
                          {Literal{1.0}, half},
                          {Apply{Function::add, {0, 1}}, half},
                          {Apply{Function::sub, {2, 0}}, half},
                          {Store{0, 0, 2}, half},
                          {Store{0, 1, 3}, half}}};
  Tensor output(half, {2});
  evaluate(kernel, {}, {}, {&output, 1});
  EXPECT_EQ(element_at(output, 0).real(), 2048);
  EXPECT_EQ(element_at(output, 1).real(), 1);
}

TEST(Evaluator, RefusesStrayAndRepeatedAccesses) {
  const Tensor input(DataType::float32, {4});
  Tensor output(DataType::float32, {4});
  const auto run = [&](const Kernel& kernel) { evaluate(kernel, {}, {&input, 1}, {&output, 1}); };
  EXPECT_TRUE(test::fails_with(Code::internal, "outside", [&] { run(copying({4}, Expr::index(0, 4) + 1)); }));
  EXPECT_TRUE(test::fails_with(Code::internal, "twice", [&] { run({{2}, {}, {{Load{0, 0}}, {Store{0, 0, 0}}}}); }));
}

}  // namespace
}  // namespace ingot::kernel
