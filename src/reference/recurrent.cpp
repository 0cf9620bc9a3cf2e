#include <cmath>

#include "reference/arithmetic.h"
#include "reference/kinds.h"

namespace ingot::reference {
namespace {

using Reals = std::vector<double>;

Reals reals_at(const Tensor& tensor, int64_t row, int64_t length) {
  Reals reals(length);
  load_reals(tensor, row * length, reals);
  return reals;
}

/// `x` and `recurred` are the input's and the hidden state's shares of the gates.
void advance_unit(op::Recurrent::Cell cell, const Reals& x, const Reals& recurred, size_t unit,
                  std::vector<Reals>& states) {
  const auto at = [&](int gate) { return gate * states[0].size() + unit; };
  const auto sum = [&](int gate) { return x[at(gate)] + recurred[at(gate)]; };
  const auto opening = [&](int gate) { return apply_to_reals(Function::sigmoid, sum(gate)); };
  double& hidden = states[0][unit];
  switch (cell) {
    case op::Recurrent::Cell::tanh: hidden = std::tanh(sum(0)); break;
    case op::Recurrent::Cell::relu: hidden = apply_to_reals(Function::relu, sum(0)); break;
    case op::Recurrent::Cell::gru:
      hidden = (1 - opening(0)) * std::tanh(x[at(2)] + opening(1) * recurred[at(2)]) + opening(0) * hidden;
      break;
    case op::Recurrent::Cell::lstm:
      states[1][unit] = opening(2) * states[1][unit] + opening(0) * std::tanh(sum(3));
      hidden = opening(1) * std::tanh(states[1][unit]);
  }
}

}  // namespace

Tensor compute(const op::Recurrent& recurrent, const Invocation& call) {
  const int64_t steps = call.inputs[0].shape()[0];
  const int64_t directions = call.shape[2];
  const int64_t sequences = call.shape[1] * directions;
  const int64_t units = call.shape[3];
  const int64_t width = units * recurrent.gates();
  Tensor result(call.element, call.shape);

  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    const int64_t direction = sequence % directions;
    const int64_t length = call.inputs[4].data<int64_t>()[sequence / directions];
    const Reals weights = reals_at(call.inputs[1], direction, width * units);
    std::vector<Reals> states(recurrent.states());
    for (int i = 0; i < recurrent.states(); ++i) states[i] = reals_at(call.inputs[3], i * sequences + sequence, units);

    for (int64_t trip = 0; trip < steps; ++trip) {
      const int64_t time = recurrent.reverses_last && direction == directions - 1 ? steps - 1 - trip : trip;
      if (time >= length) continue;
      Reals recurred = reals_at(call.inputs[2], direction, width);
      for (int64_t at = 0; at < width * units; ++at) recurred[at / units] += weights[at] * states[0][at % units];
      const Reals x = reals_at(call.inputs[0], time * sequences + sequence, width);
      for (int64_t unit = 0; unit < units; ++unit) advance_unit(recurrent.cell, x, recurred, unit, states);
      store_reals(result, (time * sequences + sequence) * units, states[0]);
    }
    for (int i = 0; i < recurrent.states(); ++i) {
      store_reals(result, ((steps + i) * sequences + sequence) * units, states[i]);
    }
  }
  return result;
}

}  // namespace ingot::reference
