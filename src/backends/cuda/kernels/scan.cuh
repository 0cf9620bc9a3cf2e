#pragma once

#include "generated.cuh"

/// Scans `length` elements that lie `stride` apart, with a `team` of one thread or a whole block of that many. Returns
/// their total with `carried`. With a null `y`, it stores nothing.
template <typename T, typename Reduction, bool exclusive, int team>
INGOT_DEVICE Widened<T> scan_run(const T* x, T* y, i64 origin, i64 stride, i64 length, Widened<T> carried,
                                 Widened<T> identity) {
  using Value = Widened<T>;
  constexpr int items = 8;
  __shared__ Value totals[2][team];

  const int member = threadIdx.x % team;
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
      if (y != nullptr && first + item < length)
        y[origin + (first + item) * stride] = narrow<T>(exclusive ? before : running);
    }
    if constexpr (team == 1) carried = running;
  }
  return carried;
}

/// The running reduction along the middle axis of x [outer, length, inner], with a team for each line.
template <typename T, typename Reduction, bool exclusive, bool reverse, int team>
INGOT_DEVICE void scan_lines(const T* x, T* y, i64 lines, i64 length, i64 inner, Widened<T> identity) {
  await_previous_kernel();
  const i64 line = thread_number() / team;
  if (line >= lines) return;
  const i64 origin = (line / inner * length + (reverse ? length - 1 : 0)) * inner + line % inner;
  scan_run<T, Reduction, exclusive, team>(x, y, origin, reverse ? -inner : inner, length, identity, identity);
}

/// The same with a block for each part of a line. A first launch, with a null `y`, stores the parts' totals.
template <typename T, typename Reduction, bool exclusive, bool reverse, int team>
INGOT_DEVICE void scan_parts(const T* x, T* y, Widened<T>* totals, i64 lines, i64 length, i64 inner, i64 parts,
                             Widened<T> identity) {
  await_previous_kernel();
  const i64 line = thread_number() / team / parts, part = thread_number() / team % parts;
  if (line >= lines) return;
  const i64 first = length * part / parts, stride = reverse ? -inner : inner;
  const i64 origin = (line / inner * length + (reverse ? length - 1 : 0)) * inner + line % inner + first * stride;
  totals += line * parts;
  Widened<T> carried = identity;
  if (y != nullptr) {
    for (i64 earlier = 0; earlier < part; ++earlier) carried = Reduction::combine(carried, totals[earlier]);
  }
  carried = scan_run<T, Reduction, exclusive, team>(x, y, origin, stride, length * (part + 1) / parts - first, carried,
                                                    identity);
  if (y == nullptr && threadIdx.x == 0) totals[part] = carried;
}

template <typename T, typename Reduction, bool exclusive, bool reverse, int team>
INGOT_DEVICE void total_parts(const T* x, Widened<T>* totals, i64 lines, i64 length, i64 inner, i64 parts,
                              Widened<T> identity) {
  scan_parts<T, Reduction, exclusive, reverse, team>(x, nullptr, totals, lines, length, inner, parts, identity);
}
