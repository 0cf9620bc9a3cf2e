#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

namespace ingot {

/// A small least-recently-used cache. Finding allocates nothing, nor does adding to a full one.
template <typename Value>
class Lru {
 public:
  using Key = std::vector<int64_t>;

  explicit Lru(size_t capacity) : capacity_(capacity) {}

  Value* find(const Key& key) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->key != key) continue;
      entries_.splice(entries_.begin(), entries_, entry);
      return &entry->value;
    }
    return nullptr;
  }

  /// What the next `add` would drop, if anything.
  const Value* next_evicted() const { return entries_.size() < capacity_ ? nullptr : &entries_.back().value; }

  Value& add(const Key& key, Value value) {
    if (entries_.size() < capacity_) return entries_.emplace_front(Entry{key, std::move(value)}).value;
    entries_.back().key = key;
    std::swap(entries_.back().value, value);
    entries_.splice(entries_.begin(), entries_, std::prev(entries_.end()));
    return entries_.front().value;
  }

 private:
  struct Entry {
    Key key;
    Value value;
  };

  size_t capacity_;
  std::list<Entry> entries_;
};

}  // namespace ingot
