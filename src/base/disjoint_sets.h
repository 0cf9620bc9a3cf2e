#pragma once

#include <numeric>
#include <vector>

namespace ingot {

/// The numbers below a count, in sets that can be joined. Each starts alone.
class DisjointSets {
 public:
  explicit DisjointSets(int count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  /// The member that stands for the set, until that is joined to another.
  int root_of(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void join(int a, int b) {
    const int root = root_of(b);
    parents_[root_of(a)] = root;
  }

 private:
  std::vector<int> parents_;
};

}  // namespace ingot
