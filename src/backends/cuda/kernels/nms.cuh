#pragma once

#include "generated.cuh"

/// y0 x0 y1 x1.
using Box = Vector<float, 4>;

/// Never contracted into an FMA, so that an IoU right at the threshold compares as it does on a CPU.
INGOT_DEVICE float area(float height, float width) {
#ifdef INGOT_HOST
  return height * width;
#else
  return __fmul_rn(height, width);
#endif
}

INGOT_DEVICE float intersection_over_union(const Box& a, const Box& b) {
  const float height = (b[2] < a[2] ? b[2] : a[2]) - most(a[0], b[0]);
  const float width = (b[3] < a[3] ? b[3] : a[3]) - most(a[1], b[1]);
  if (height <= 0 || width <= 0) return 0;
  const float shared = area(height, width);
  return shared / (area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - shared);
}

/// Greedy NMS, one block per group. `kept` starts as the eligible boxes, and each kept box suppresses later ones.
INGOT_DEVICE void suppress_boxes(const float* boxes, const b8* eligible, const float* iou_threshold,
                                 const i64* max_kept, b8* kept, i64 groups, i64 count) {
  await_previous_kernel();
  const i64 group = block_number<i64>();
  if (group >= groups) return;
  boxes += group * count * 4;
  eligible += group * count;
  kept += group * count;
  const float threshold = *iou_threshold;
  for (i64 box = threadIdx.x; box < count; box += blockDim.x) kept[box] = narrow<b8>(widen(eligible[box]));
  __syncthreads();

  i64 next = 0;
  for (i64 room = *max_kept; room > 0 && next < count; ++next) {
    if (!widen(kept[next])) continue;
    --room;
    const Box selected = load<4>(boxes + next * 4);
    for (i64 box = next + 1 + threadIdx.x; box < count; box += blockDim.x) {
      if (intersection_over_union(load<4>(boxes + box * 4), selected) > threshold) kept[box] = {0};
    }
    __syncthreads();
  }
  for (i64 box = next + threadIdx.x; box < count; box += blockDim.x) kept[box] = {0};
}
