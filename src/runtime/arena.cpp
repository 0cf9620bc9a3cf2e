#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/shape.h"

namespace ingot {
namespace {

using Conflicts = std::vector<std::vector<int>>;

size_t padded(size_t bytes) {
  return round_up(bytes, 256);
}

template <typename Rank>
std::vector<int> ordered_by(std::span<const Lifetime> buffers, Rank rank) {
  std::vector<std::pair<int64_t, int>> ranked;
  for (int index = 0; index < buffers.size(); ++index) ranked.emplace_back(rank(buffers[index]), index);
  std::ranges::sort(ranked);
  std::vector<int> order;
  for (const auto& entry : ranked) order.push_back(entry.second);
  return order;
}

std::vector<int> by_first_use(std::span<const Lifetime> buffers) {
  return ordered_by(buffers, [](const Lifetime& buffer) { return buffer.first; });
}

size_t peak_live_bytes(std::span<const Lifetime> buffers) {
  std::map<int, int64_t> changes;
  for (const Lifetime& buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [step, change] : changes) {
    live += change;
    peak = std::max(peak, live);
  }
  return peak;
}

/// For each buffer, those whose lifetimes overlap its own. Unset if so many do that packing would be quadratic.
std::optional<Conflicts> find_conflicts(std::span<const Lifetime> buffers) {
  int64_t budget = 1'000'000 + 32 * std::ssize(buffers);
  Conflicts conflicts(buffers.size());
  std::vector<int> live;
  for (const int next : by_first_use(buffers)) {
    std::erase_if(live, [&](int other) { return buffers[other].last < buffers[next].first; });
    budget -= std::ssize(live);
    if (budget < 0) return std::nullopt;
    for (const int other : live) conflicts[other].push_back(next);
    conflicts[next] = live;
    live.push_back(next);
  }
  return conflicts;
}

/// Puts each buffer in turn into the lowest gap between those that it conflicts with.
ArenaLayout pack(std::span<const Lifetime> buffers, const Conflicts& conflicts, const std::vector<int>& order) {
  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  std::vector<bool> placed(buffers.size());
  std::vector<std::pair<size_t, size_t>> taken;
  for (const int next : order) {
    taken.clear();
    for (const int other : conflicts[next]) {
      if (placed[other]) taken.emplace_back(layout.offsets[other], padded(buffers[other].bytes));
    }
    std::ranges::sort(taken);
    size_t offset = 0;
    for (const auto& [start, bytes] : taken) {
      if (offset + buffers[next].bytes <= start) break;
      offset = std::max(offset, start + bytes);
    }
    layout.offsets[next] = offset;
    layout.bytes = std::max(layout.bytes, offset + buffers[next].bytes);
    placed[next] = true;
  }
  return layout;
}

ArenaLayout pack_in_slots(std::span<const Lifetime> buffers) {
  const std::vector<int> slots = share_slots(buffers);
  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  std::vector<size_t> starts;
  for (const int next : by_first_use(buffers)) {
    if (slots[next] == starts.size()) {
      starts.push_back(padded(layout.bytes));
      layout.bytes = starts.back() + buffers[next].bytes;
    }
    layout.offsets[next] = starts[slots[next]];
  }
  return layout;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> buffers) {
  const size_t peak = peak_live_bytes(buffers);
  ArenaLayout best = pack_in_slots(buffers);
  if (const std::optional<Conflicts> conflicts = find_conflicts(buffers)) {
    // Largest first is usually good. Where it is not, what ended up highest goes first in the next attempt.
    constexpr int most_attempts = 24;
    std::vector<int> order =
        ordered_by(buffers, [](const Lifetime& buffer) { return -static_cast<int64_t>(buffer.bytes); });
    for (int attempt = 0; attempt < most_attempts && best.bytes > peak + peak / 32; ++attempt) {
      ArenaLayout layout = pack(buffers, *conflicts, order);
      std::ranges::stable_partition(order, [&](int buffer) {
        return layout.offsets[buffer] + buffers[buffer].bytes > std::midpoint(peak, layout.bytes);
      });
      if (layout.bytes < best.bytes) best = std::move(layout);
    }
  }
  best.peak_live_bytes = peak;
  return best;
}

std::vector<int> share_slots(std::span<const Lifetime> buffers) {
  std::vector<int> slots(buffers.size());
  std::vector<size_t> capacities;
  std::multimap<int, int> taken_until;
  std::multimap<size_t, int> free_by_capacity;
  for (const int next : by_first_use(buffers)) {
    const Lifetime& buffer = buffers[next];
    while (!taken_until.empty() && taken_until.begin()->first < buffer.first) {
      const int slot = taken_until.extract(taken_until.begin()).mapped();
      free_by_capacity.emplace(capacities[slot], slot);
    }
    // A small buffer must not keep a large slot from the next large one.
    const auto fitting = free_by_capacity.lower_bound(buffer.bytes);
    if (fitting != free_by_capacity.end() && fitting->first <= 2 * buffer.bytes) {
      slots[next] = free_by_capacity.extract(fitting).mapped();
    } else {
      slots[next] = static_cast<int>(capacities.size());
      capacities.push_back(buffer.bytes);
    }
    taken_until.emplace(buffer.last, slots[next]);
  }
  return slots;
}

}  // namespace ingot
