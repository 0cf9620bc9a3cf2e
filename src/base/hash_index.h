#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace ingot {

/// An open-addressing hash index of objects that are stored elsewhere. A node-based table would chase pointers, and
/// fragment the heap for whatever is built next.
template <typename Thing>
class HashIndex {
 public:
  template <typename Predicate>
  Thing* find(uint64_t hash, Predicate is_wanted) const {
    for (size_t slot = hash & mask(); entries_[slot].thing != nullptr; slot = (slot + 1) & mask()) {
      if (entries_[slot].hash == hash && is_wanted(*entries_[slot].thing)) return entries_[slot].thing;
    }
    return nullptr;
  }

  void insert(uint64_t hash, Thing& thing) {
    if (2 * ++count_ > entries_.size()) {
      for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(4 * entries_.size()))) {
        if (entry.thing != nullptr) put(entry);
      }
    }
    put({hash, &thing});
  }

 private:
  struct Entry {
    uint64_t hash = 0;
    Thing* thing = nullptr;
  };

  size_t mask() const { return entries_.size() - 1; }

  void put(const Entry& entry) {
    size_t slot = entry.hash & mask();
    while (entries_[slot].thing != nullptr) slot = (slot + 1) & mask();
    entries_[slot] = entry;
  }

  std::vector<Entry> entries_ = std::vector<Entry>(64);  // A power of two, and at most half full.
  size_t count_ = 0;
};

}  // namespace ingot
