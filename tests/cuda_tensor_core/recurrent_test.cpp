#include <gtest/gtest.h>

#include "base/scalar.h"
#include "steps.h"

namespace ingot::test {
namespace {

using Cell = op::Recurrent::Cell;

/// Sequence b lacks its last b % 3 steps.
SampleStep recurrent_layer(op::Recurrent how, int64_t steps, int64_t batch, int64_t directions, int64_t units,
                           DataType type) {
  SampleStep result = {{how}, sizes_of({steps})};
  const Expr time = Expr::size(0, "time");
  const int64_t width = units * how.gates();
  result.add_input(type, {time, batch, directions, width});
  result.add_input(type, {directions, width, units}, {}, true);
  // Small enough that the layer does not magnify rounding.
  Tensor& weights = result.buffers.back();
  for (int64_t i = 0; i < weights.element_count(); ++i) set_element(weights, i, element_at(weights, i).real() / 8);
  result.add_input(DataType::float32, {directions, width}, {}, true);
  result.add_input(DataType::float32, {how.states(), batch, directions, units});
  result.add_input(DataType::int64, {batch});
  for (int64_t b = 0; b < batch; ++b) set_element(result.buffers.back(), b, std::max<int64_t>(steps - b % 3, 0));
  result.add_output(DataType::float32, {time + how.states(), batch, directions, units});
  return result;
}

TEST(Recurrent, EachCellRunsInBothDirectionsOverSequencesOfUnequalLength) {
  expect_tactics_match_reference({
      {recurrent_layer({Cell::lstm, true}, 5, 9, 2, 40, DataType::float16), {"recurrent_cluster", "recurrent_steps"}},
      {recurrent_layer({Cell::gru, true}, 4, 2, 1, 13, DataType::float16), {"recurrent_cluster"}},
      {recurrent_layer({Cell::tanh}, 3, 1, 1, 8, DataType::bfloat16), {"recurrent_cluster"}},
      {recurrent_layer({Cell::gru}, 4, 3, 1, 7, DataType::float32), {"recurrent_steps"}},
      {recurrent_layer({Cell::relu, true}, 3, 1, 2, 132, DataType::float32), {"recurrent_steps"}},
  });
}

TEST(Recurrent, NoStepsLeaveTheStatesAsTheyWere) {
  expect_tactics_match_reference(
      {{recurrent_layer({Cell::lstm}, 0, 2, 1, 8, DataType::float16), {"recurrent_cluster", "recurrent_steps"}}});
}

}  // namespace
}  // namespace ingot::test
