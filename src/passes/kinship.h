#pragma once

#include "graph/graph.h"

namespace ingot::passes {

/// Which values grow with the same elements, so that they peak together.
class Kinship {
 public:
  explicit Kinship(const Graph& graph);

  /// Parts of one tensor are kin unless they surely lie apart.
  bool are_kin(Value a, Value b) const;
  /// Whether `measure` grows with a sum or a maximum of kin of `value`, as its norm does.
  bool measures(Value measure, Value value) const;

 private:
  /// A value that another grows with.
  struct Source {
    Value whole;
    /// The earliest and the latest Reindex on the way that may have left elements out, if any.
    Value first_part = {};
    Value last_part = {};
    bool is_repeated = false;  ///< So that later parts may hold the same elements, wherever they lie.
    bool is_pooled = false;    ///< By a sum or a maximum on the way.

    bool operator==(const Source&) const = default;
  };

  static bool overlap(const Source& a, const Source& b);
  std::vector<Source> find_sources(Value value) const;

  std::vector<std::vector<Source>> sources_;  // Empty for a value that is constant, boolean or made of sizes.
};

}  // namespace ingot::passes
