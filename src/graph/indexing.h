#pragma once

#include "graph/ops.h"

// The algebra of Reindex maps.

namespace ingot {

/// The source of a reshape, over `identity_position(to)`.
Position reshape_source(const Dims& from, const Dims& to);

/// The one map that does `inner` and then `outer`. There is none if their fills differ, or if it would be huge.
std::optional<op::Reindex> compose(const op::Reindex& inner, const op::Reindex& outer);

/// The number of atoms in the expressions when written out, counted no further than just beyond `limit`.
int atom_count(std::span<const Expr> exprs, int limit);

/// Beyond this many atoms, a trip through memory costs less than the arithmetic.
constexpr int most_composed_atoms = 300;

/// The extent of a Gather's or a Scatter's subscript. A datum that was simplified away can only be 0.
Expr datum_extent(const Position& position, int id);

}  // namespace ingot
