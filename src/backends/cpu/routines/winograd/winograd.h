#pragma once

#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/winograd/range_check.h"
#include "base/shape.h"

// Convs by Winograd's method, in float32.

namespace ingot::cpu {

/// For windows of 3x3.
bool suits_winograd_2d(const Step& step);
std::unique_ptr<Routine> load_winograd_2d(const LoadRequest& request, int patch_side);

bool suits_winograd_1d(const Step& step);
std::unique_ptr<Routine> load_winograd_1d(const LoadRequest& request);
/// For each patch and pair of channels.
int64_t winograd_1d_multiplications(int64_t taps);

/// Whether it is a dense Conv along that many axes, with a stride of 1, fixed weights and enough channels.
bool may_use_winograd(const Step& step, size_t axes);
/// Loads the GEMM instead if the weights rule the method out.
std::unique_ptr<Routine> load_with_range_check(const LoadRequest& request,
                                               const std::function<std::unique_ptr<Routine>(WinogradRangeCheck)>& load);

/// How far apart to put the positions of that many floats, so that they keep out of each other's cache sets.
inline int64_t position_stride(int64_t floats) {
  constexpr int64_t gap = 16;
  return round_up(floats, gap) + gap;
}

}  // namespace ingot::cpu
