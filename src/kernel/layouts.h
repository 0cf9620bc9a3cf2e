#pragma once

#include "graph/graph.h"

namespace ingot::kernel {

/// Where a value's elements lie, if it reaches memory.
struct Place {
  Value owner;  ///< The value whose buffer it is.
  Expr offset;  ///< Over the placed value's own position.

  bool operator==(const Place&) const = default;
};

/// The place of each value: dense, in a buffer of its own, unless it is put elsewhere.
class Layouts {
 public:
  explicit Layouts(const Graph& graph) : places_(graph.value_count()) {}

  Place of(Value value) const;
  bool is_placed(Value value) const { return static_cast<bool>(places_[value.id()].owner); }
  void place(Value value, Place place) { places_[value.id()] = std::move(place); }

 private:
  std::vector<Place> places_;
};

/// The row-major offset of each element.
Expr dense_offset(Value value);

/// Where a part that begins at `start` must lie to need no copy, if the Concat lies at `whole`.
Place place_of_part(Value concat, const Place& whole, Value part, const Expr& start);
/// Where each part of a Concat begins along the axis, and then where the last one ends.
Dims part_starts(const Node& concat);

}  // namespace ingot::kernel
