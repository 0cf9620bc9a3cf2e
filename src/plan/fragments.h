#pragma once

#include "plan/plan.h"

// A step's `fragment` as kernels and steps of their own, for back ends to fall back on and for checks to compare with.

namespace ingot {

/// The step's kernel IR, be that its work or its fragment. Null if it has neither.
inline const kernel::Kernel* kernel_in(const Step& step) {
  return step.fragment ? &*step.fragment : std::get_if<kernel::Kernel>(&step.work);
}

/// Stores an Attention step's generated bias densely in output 0. `leading` fixes the first axes.
kernel::Kernel bias_kernel(const Step& step, const Shape& leading = {});

/// Whether an Attention's stored bias depends on no more than the batch and the key, as a padding mask does.
inline bool is_padding_mask(const View& bias) {
  const auto repeats_along = [&](int axis) { return bias.shape[axis] == 1 || bias.strides[axis] == 0; };
  return repeats_along(1) && repeats_along(2);
}

/// A tail takes the result's columns in groups of this many.
constexpr int tail_columns = 8;

/// Whether the step is a MatMul or Conv with a fragment.
inline bool has_tail(const Step& step) {
  return step.fragment && epilogue_in(step.work) != nullptr;
}
/// The step up to its result, which it stores in its one output.
Step without_tail(Step step);
/// The rest of the step. It reads the result as one more input, after the step's own, and leaves output 0 alone.
Step tail_of(const Step& step);
/// False where output 0 is only scratch memory, for a tactic that runs the tail as a second kernel.
bool stores_result(const Step& step);

}  // namespace ingot
