#pragma once

#include "graph/graph.h"

namespace ingot::kernel {

/// Where a value's elements lie, if it reaches memory.
struct Location {
  Value owner;  ///< The value whose buffer it is.
  Expr offset;  ///< In terms of the position within the value.

  bool operator==(const Location&) const = default;
};

/// The location of each value: dense, in a buffer of its own, unless it is put elsewhere.
class Layouts {
 public:
  explicit Layouts(const Graph& graph) : locations_(graph.value_count()) {}

  Location of(Value value) const;
  bool is_placed(Value value) const { return static_cast<bool>(locations_[value.id()].owner); }
  void place(Value value, Location location) { locations_[value.id()] = std::move(location); }

 private:
  std::vector<Location> locations_;
};

/// The row-major offset of each element.
Expr dense_offset(Value value);

/// Where a part that begins at `start` must lie to need no copy, if the Concat lies at `whole`.
Location location_of_part(Value concat, const Location& whole, Value part, const Expr& start);
/// Where each part of a Concat begins along the axis, and then where the last one ends.
Dims part_starts(const Node& concat);

}  // namespace ingot::kernel
