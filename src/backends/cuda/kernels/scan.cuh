#pragma once

#include "generated.cuh"

/// The running reduction along the middle axis of x [outer, length, inner]. A line is taken by a `team` of one thread,
/// or by a whole block of that many.
template <typename T, typename Reduction, bool exclusive, bool reverse, int team>
INGOT_DEVICE void scan_lines(const T* x, T* y, i64 lines, i64 length, i64 inner, Widened<T> identity) {
  using Value = Widened<T>;
  constexpr int items = 8;
  __shared__ Value totals[2][team];

  await_previous_kernel();
  const i64 line = thread_number() / team;
  const int member = threadIdx.x % team;
  if (line >= lines) return;
  const i64 origin = (line / inner * length + (reverse ? length - 1 : 0)) * inner + line % inner;
  const i64 stride = reverse ? -inner : inner;

  Value carried = identity;
  for (i64 start = 0; start < length; start += team * items) {
    const i64 first = start + member * items;
    Value values[items];
    EACH(item, items) values[item] = first + item < length ? widen(x[origin + (first + item) * stride]) : identity;

    Value running = carried;
    if constexpr (team > 1) {
      Value total = identity;
      EACH(item, items) total = Reduction::combine(total, values[item]);
      int side = 0;
      totals[side][member] = total;
      __syncthreads();
      for (int reach = 1; reach < team; reach *= 2, side ^= 1) {
        if (member >= reach) total = Reduction::combine(totals[side][member - reach], total);
        totals[side ^ 1][member] = total;
        __syncthreads();
      }
      if (member > 0) running = Reduction::combine(carried, totals[side][member - 1]);
      carried = Reduction::combine(carried, totals[side][team - 1]);
      __syncthreads();
    }
    EACH(item, items) {
      const Value before = running;
      running = Reduction::combine(running, values[item]);
      if (first + item < length) y[origin + (first + item) * stride] = narrow<T>(exclusive ? before : running);
    }
    if constexpr (team == 1) carried = running;
  }
}
