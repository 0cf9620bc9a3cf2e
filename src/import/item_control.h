#pragma once

#include "import/array/control.h"
#include "import/node_context.h"

// Branches and loops over items. A sequence whose length they decide becomes a `Ragged`.

namespace ingot::frontend {

/// As `branch`. Nothing if the sides' results have no common type.
std::optional<Items> branch_items(const Array& condition, const std::function<Items(bool)>& side);

struct ItemTrip {
  Items carried;
  Arrays slices = {};
  Array goes_on = {};
};

/// As `loop`, and gives the carried items and then the stacked slices. Nothing if a carried item has no type that
/// holds for all trips, as when its rank changes. `appended` lists the sequences that the body only appends to. It gets
/// those empty, so that the loop takes linear time.
std::optional<Items> loop_items(const Array& most, const Array& enters, const Items& carried,
                                const std::function<ItemTrip(const Array& trip, const Items& carried)>& body,
                                const std::vector<size_t>& appended = {});

/// For sides whose results differ in rank: each gets its own copy of the rest of the graph, whose outputs this gives.
/// Nothing if those differ in rank too.
std::optional<Items> branch_with_rest(NodeContext& node, const Array& condition,
                                      const std::function<Items(bool)>& side);

/// Either kind of sequence as a `Ragged`. Nothing if it is known to be empty, or its tensors differ in type or rank.
std::optional<Ragged> as_ragged(const Item& sequence);

}  // namespace ingot::frontend
