#pragma once

#include "generated.cuh"

// A stable merge sort of many rows at once, and what is built on it: TopK and Scatter.

struct alignas(16) SortEntry {
  u64 key;
  i64 position;
};

constexpr int merge_ways = 8;

/// Unsigned, and in the order of the values: both zeros are equal, and NaN is last.
template <typename T>
INGOT_DEVICE u64 sort_key(T value) {
  constexpr u64 top = 1ULL << 63;
  if constexpr (is_real<T>) {
    if (value != value) return ~0ULL;
    const u64 bits = value == 0 ? 0 : bit_cast<u64>(double(value));
    return bits & top ? ~bits : bits | top;
  } else {
    return is_signed<T> ? u64(i64(value)) ^ top : u64(value);
  }
}

/// Makes rows of entries from x [outer, length, inner].
template <typename T, bool descending>
INGOT_DEVICE void make_entries(const T* x, SortEntry* entries, i64 count, i64 length, i64 inner) {
  await_previous_kernel();
  const i64 index = thread_number();
  if (index >= count) return;
  const i64 row = index / length;
  const i64 position = index % length;
  const u64 key = sort_key(widen(x[(row / inner * length + position) * inner + row % inner]));
  entries[index] = {descending ? ~key : key, position};
}

/// Merges each `merge_ways` sorted runs of a row into one. An entry finds its new place by searching all of them.
/// Only the first `kept` entries of a run are read or written.
INGOT_DEVICE void merge_runs(const SortEntry* from, SortEntry* to, i64 count, i64 length, i64 run, i64 kept) {
  await_previous_kernel();
  const i64 index = thread_number();
  const i64 column = index % length;
  if (index >= count || column % run >= kept) return;
  const i64 within = column % (run * merge_ways);
  const i64 first = index - within;
  const i64 span = length - (column - within);
  const SortEntry mine = from[index];

  const i64 longest = least(run, kept);
  i64 step = 1;
  while (2 * step <= longest) step *= 2;
  i64 before[merge_ways] = {};
  for (; step > 0; step /= 2) {
    EACH(way, merge_ways) {
      const i64 probe = before[way] + step - 1;
      const bool exists = probe < longest && way * run + probe < span;
      const SortEntry other = from[exists ? first + way * run + probe : index];
      if (other.key < mine.key || (other.key == mine.key && other.position < mine.position)) before[way] += step;
    }
  }
  i64 rank = 0;
  EACH(way, merge_ways) rank += before[way];
  if (rank < kept) to[first + rank] = mine;
}

/// Writes values and positions [outer, k, inner] from the sorted rows.
template <typename T>
INGOT_DEVICE void take_first(const SortEntry* sorted, const T* x, T* values, i64* positions, i64 count, i64 length,
                             i64 inner, i64 k) {
  await_previous_kernel();
  const i64 index = thread_number();
  if (index >= count) return;
  const i64 outer = index / inner / k;
  const i64 position = sorted[(outer * inner + index % inner) * length + index / inner % k].position;
  values[index] = narrow<T>(widen(x[(outer * length + position) * inner + index % inner]));
  positions[index] = position;
}

/// The `Reduction` of a Scatter that has none.
struct Replace {};

/// The entries are the updates, sorted by the offset of their target. One thread applies all those of a target.
template <typename T, typename Reduction>
INGOT_DEVICE void apply_updates(const SortEntry* sorted, const T* updates, T* result, i64 count, i64 result_count) {
  await_previous_kernel();
  const i64 index = thread_number();
  if (index >= count) return;
  const u64 key = sorted[index].key;
  const u64 target = key ^ sort_key(i64(0));
  if (target >= u64(result_count)) return;
  if constexpr (is_same<Reduction, Replace>) {
    if (index + 1 == count || sorted[index + 1].key != key)
      result[target] = narrow<T>(widen(updates[sorted[index].position]));
  } else {
    if (index > 0 && sorted[index - 1].key == key) return;
    T total = result[target];
    for (i64 next = index; next < count && sorted[next].key == key; ++next) {
      total = narrow<T>(Reduction::combine(widen(total), widen(updates[sorted[next].position])));
    }
    result[target] = total;
  }
}

/// The same without sorting, for updates [outer, length, inner] whose lines share no target. A warp takes a line, 32
/// updates at a time, and the last of those that share a target applies them all.
template <typename T, typename Reduction>
INGOT_DEVICE void apply_by_line(const i64* targets, const T* updates, T* result, i64 lines, i64 length, i64 inner,
                                i64 result_count) {
  await_previous_kernel();
  const i64 line = thread_number() / 32;
  const int lane = threadIdx.x % 32;
  if (line >= lines) return;
  i64 first = line / inner * length * inner + line % inner;
  i64 next = lane < length ? targets[first + lane * inner] : -1;
  for (i64 left = length; left > 0; left -= 32, first += 32 * inner) {
    const i64 target = next;
    next = lane + 32 < left ? targets[first + (lane + 32) * inner] : -1;
    u32 peers = 0;
    EACH(other, 32) peers |= u32(shuffle(target, other) == target) << other;
    if (peers >> lane == 1 && u64(target) < u64(result_count)) {
      if constexpr (is_same<Reduction, Replace>) {
        result[target] = narrow<T>(widen(updates[first + lane * inner]));
      } else {
        T total = result[target];
        for (; peers != 0; peers &= peers - 1) {
          const int other = __ffs(peers) - 1;
          total = narrow<T>(Reduction::combine(widen(total), widen(updates[first + other * inner])));
        }
        result[target] = total;
      }
    }
    __syncwarp();
  }
}

// Updates that replace need no order either: the last of a target claims it. `claims` has an entry for each element of
// the result, which holds the number of that update, counted from 1.

INGOT_DEVICE void clear_claims(u64* claims, i64 result_count) {
  await_previous_kernel();
  if (thread_number() < result_count) claims[thread_number()] = 0;
}

INGOT_DEVICE void make_claims(const i64* targets, u64* claims, i64 count, i64 result_count) {
  await_previous_kernel();
  const i64 index = thread_number();
  if (index < count && u64(targets[index]) < u64(result_count)) atomicMax(claims + targets[index], u64(index + 1));
}

template <typename T>
INGOT_DEVICE void apply_claims(const u64* claims, const T* data, const T* updates, T* result, i64 result_count) {
  await_previous_kernel();
  const i64 index = thread_number();
  if (index >= result_count) return;
  result[index] = claims[index] == 0 ? data[index] : narrow<T>(widen(updates[claims[index] - 1]));
}
