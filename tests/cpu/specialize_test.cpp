#include "backends/cpu/interpreter/specialize.h"

#include <gmock/gmock.h>

#include "kernel/body.h"
#include "kernel/evaluate.h"
#include "support/tensors.h"

namespace ingot::cpu {
namespace {

using kernel::Kernel;
using kernel::Register;

constexpr int64_t patch_start = 50;
constexpr int64_t patch_side = 120;
constexpr int64_t patch_count = 3;

/// Appends a plane to the n of input 0. It holds zeros around the patch of input 2 that input 1 names.
Kernel append_plane(int64_t side, bool applies_tanh) {
  const Expr n = Expr::size(0, "n");
  const Expr plane = Expr::index(0, n + 1);
  const Expr y = Expr::index(1, side) - patch_start;
  const Expr x = Expr::index(2, side) - patch_start;
  const Expr offset = (plane * side + y + patch_start) * side + x + patch_start;
  const std::vector<Expr> in_state = {n - 1 - plane};
  const std::vector<Expr> in_patch = {plane - n, y, patch_side - 1 - y, x, patch_side - 1 - x};

  kernel::Body body;
  const Register state = body.add({kernel::Load{0, offset, in_state}});
  const Register name = body.add({kernel::Load{1, 0, in_patch}, DataType::int64});
  const Expr patch =
      Expr::datum(body.add({kernel::Subscript{name, patch_count, in_patch}, DataType::int64}), patch_count);
  Register pasted = body.add({kernel::Load{2, (patch * patch_side + y) * patch_side + x, in_patch}});
  if (applies_tanh) pasted = body.apply(Function::tanh, {pasted});
  pasted = body.choose({in_patch.begin() + 1, in_patch.end()}, pasted, body.literal(0, DataType::float32));
  body.add({kernel::Store{0, offset, body.choose(in_state, state, pasted)}});
  return {{n + 1, side, side}, {}, body.finish()};
}

Sizes with_planes(int64_t n) {
  Sizes sizes;
  sizes.set(0, n);
  return sizes;
}

int64_t positions_of(const Kernel& kernel) {
  return *product(kernel.rows).constant();
}

bool has_subscript(const Kernel& kernel) {
  return std::ranges::any_of(kernel.body, [](const kernel::Instruction& instruction) {
    return std::holds_alternative<kernel::Subscript>(instruction.what);
  });
}

TEST(Specialize, OnlyCopiesTheArmBesideAGather) {
  constexpr int64_t side = 200;
  const Kernel first = specialize(append_plane(side, true), with_planes(20)).front();
  EXPECT_EQ(positions_of(first), 20 * side * side);
  EXPECT_EQ(first.body.size(), 2) << to_string(first);
}

TEST(Specialize, GathersOnlyWithinTheSeamsOfEveryAxis) {
  constexpr int64_t side = 600;  // Large enough for every cut to pay.
  for (const bool applies_tanh : {false, true}) {
    for (const int64_t n : {0, 1, 20}) {
      int64_t all = 0;
      int64_t gathering = 0;
      for (const Kernel& piece : specialize(append_plane(side, applies_tanh), with_planes(n))) {
        all += positions_of(piece);
        if (has_subscript(piece)) gathering += positions_of(piece);
      }
      EXPECT_EQ(all, (n + 1) * side * side);
      EXPECT_EQ(gathering, patch_side * patch_side) << "after " << n << " planes";
    }
  }
}

TEST(Specialize, UnrollsAShortWindowAndGuardsOnlyTheTapThatNeedsIt) {
  const Expr output = Expr::index(0, 20), place = 2 * output + Expr::index(1, 3) - 1;
  kernel::Body body;
  const Register tap = body.add({kernel::Load{0, place, {place}}});
  const Register padded = body.choose({place}, tap, body.literal(-9, DataType::float32));
  body.add({kernel::Store{0, output, body.add({kernel::Fold{Reduction::max, padded}})}});
  const Kernel pool = {{20}, {3}, body.finish()};
  const Kernel unrolled = specialize(pool, {}).at(0);
  EXPECT_THAT(unrolled.columns, testing::IsEmpty());
  const auto is_test = [](const kernel::Instruction& step) { return std::holds_alternative<kernel::Test>(step.what); };
  EXPECT_EQ(std::ranges::count_if(unrolled.body, is_test), 1) << to_string(unrolled);

  const std::vector<Tensor> inputs = {test::random_tensor(DataType::float32, {40}, 1)};
  Tensor want(DataType::float32, {20}), got(DataType::float32, {20});
  kernel::evaluate(pool, {}, inputs, {&want, 1});
  kernel::evaluate(unrolled, {}, inputs, {&got, 1});
  EXPECT_TRUE(test::close_to(got, want, 0));
}

TEST(Specialize, KeepsValuesAndFaults) {
  constexpr int64_t side = 200;
  const Kernel whole = append_plane(side, true);
  const Sizes sizes = with_planes(1);
  for (const int64_t name : {patch_count - 1, patch_count}) {
    std::vector<Tensor> inputs = {test::random_tensor(DataType::float32, {side, side}, 1), Tensor(DataType::int64, {1}),
                                  test::random_tensor(DataType::float32, {patch_count, patch_side, patch_side}, 2)};
    *inputs[1].data<int64_t>() = name;
    Tensor want = test::random_tensor(DataType::float32, {2, side, side}, 3);
    Tensor got = test::random_tensor(DataType::float32, {2, side, side}, 4);
    kernel::evaluate(whole, sizes, inputs, {&want, 1});
    bool faulted = false;
    for (const Kernel& piece : specialize(whole, sizes)) {
      if (!kernel::evaluate(piece, sizes, inputs, {&got, 1})) faulted = true;
    }
    EXPECT_EQ(faulted, name == patch_count);
    EXPECT_TRUE(test::close_to(got, want, 0));
  }
}

}  // namespace
}  // namespace ingot::cpu
