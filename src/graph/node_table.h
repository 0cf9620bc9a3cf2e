#pragma once

#include <utility>

#include "graph/graph.h"

namespace ingot {

/// Nodes by hash, in one array. A table that allocated for each entry would free them in the order of their hashes,
/// which scatters the next graph over the heap and makes each pass over a large one wait for memory.
class NodeTable {
 public:
  template <typename Predicate>
  const Node* find(uint64_t hash, Predicate is_wanted) const {
    for (size_t slot = hash & mask(); entries_[slot].node != nullptr; slot = (slot + 1) & mask()) {
      if (entries_[slot].hash == hash && is_wanted(*entries_[slot].node)) return entries_[slot].node;
    }
    return nullptr;
  }

  void insert(uint64_t hash, const Node& node) {
    if (2 * ++count_ > entries_.size()) {
      for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(4 * entries_.size()))) {
        if (entry.node != nullptr) put(entry);
      }
    }
    put({hash, &node});
  }

 private:
  struct Entry {
    uint64_t hash = 0;
    const Node* node = nullptr;
  };

  size_t mask() const { return entries_.size() - 1; }

  void put(const Entry& entry) {
    size_t slot = entry.hash & mask();
    while (entries_[slot].node != nullptr) slot = (slot + 1) & mask();
    entries_[slot] = entry;
  }

  std::vector<Entry> entries_ = std::vector<Entry>(64);  // A power of two, and at most half full.
  size_t count_ = 0;
};

}  // namespace ingot
