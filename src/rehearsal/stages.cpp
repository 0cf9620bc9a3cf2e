#include "rehearsal/stages.h"

#include <algorithm>
#include <cmath>

#include "reference/arithmetic.h"

namespace ingot::rehearsal {
namespace {

/// Any activation that levels off has done so by then.
constexpr double far_out = 1 << 14;

void raise_peak(double& peak, double number) {
  if (std::isfinite(number)) peak = std::max(peak, std::abs(number));
}

}  // namespace

Stages finish_in_stages(Tensor& sums, const Epilogue& epilogue, std::span<const Tensor> operands) {
  const Activation& activation = epilogue.activation;
  const auto levels_off = [&](double sign) {
    return reference::activate(activation, sign * far_out) == reference::activate(activation, sign * HUGE_VAL);
  };
  const bool ignores_low = levels_off(-1);
  const bool ignores_high = levels_off(1);
  const float* bias = epilogue.has_bias ? operands[Epilogue::bias_input].data<float>() : nullptr;
  const float* residual = epilogue.has_residual() ? operands.back().data<float>() : nullptr;
  const bool adds_first = epilogue.residual == Epilogue::Residual::before_activation;
  auto* elements = sums.data<float>();
  Stages stages;
  for (int64_t at = 0, count = sums.element_count(), columns = sums.shape().back(); at < count; ++at) {
    const double bare = elements[at];
    const double biased = bare + (bias != nullptr ? bias[at % columns] : 0);
    const double added = residual != nullptr ? residual[at] : 0;
    const double argument = adds_first ? biased + added : biased;
    raise_peak(stages.of_sums, bare);
    raise_peak(stages.of_sums, biased);
    for (const double stage : {bare, biased, argument}) {
      if (!(stage < 0 ? ignores_low : ignores_high)) raise_peak(stages.that_matter, stage);
    }
    elements[at] = static_cast<float>(reference::activate(activation, argument) + (adds_first ? 0 : added));
  }
  return stages;
}

}  // namespace ingot::rehearsal
