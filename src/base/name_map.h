#pragma once

#include <deque>
#include <string_view>

#include "base/hash.h"
#include "base/hash_index.h"

namespace ingot {

/// A map for as many names as a large model has. The names must outlive it.
template <typename Mapped>
class NameMap {
 public:
  NameMap() = default;
  NameMap(NameMap&&) = default;  // NOLINT(performance-noexcept-move-constructor): moving a deque allocates.
  NameMap(const NameMap&) = delete;

  const Mapped* find(std::string_view name) const {
    const Entry* entry = find(name, hash_bytes(name));
    return entry == nullptr ? nullptr : &entry->second;
  }

  Mapped& operator[](std::string_view name) {
    const uint64_t hash = hash_bytes(name);
    if (Entry* known = find(name, hash)) return known->second;
    index_.insert(hash, entries_.emplace_back(name, Mapped()));
    return entries_.back().second;
  }

 private:
  using Entry = std::pair<std::string_view, Mapped>;

  Entry* find(std::string_view name, uint64_t hash) const {
    return index_.find(hash, [&](const Entry& entry) { return entry.first == name; });
  }

  std::deque<Entry> entries_;  // A deque, since the index points into it.
  HashIndex<Entry> index_;
};

}  // namespace ingot
