#pragma once

#include "import/array/array.h"

// Sequences whose length only the run knows, held in two tensors.

namespace ingot::frontend {

/// What the tensors of a sequence have in common.
struct ElementType {
  DataType type = DataType::float32;
  std::vector<std::optional<Expr>> dims;  ///< Unset where they may differ.

  int rank() const { return static_cast<int>(dims.size()); }
  bool operator==(const ElementType&) const = default;
};

ElementType element_type_of(const Array& x);
/// Nothing if their types or ranks differ.
std::optional<ElementType> common_type(ElementType a, const ElementType& b);

struct Ragged {
  ElementType element;
  Array values;  ///< Each tensor, flattened, after the one before.
  Array table;   ///< int64, with a row for each tensor: its shape, and then its element count.

  const Expr& length() const { return table.dim(0); }
};

/// The tensors must fit `element`.
Ragged ragged_from(Emitter& emitter, const Arrays& tensors, const ElementType& element);
/// Cuts `x` along an axis into parts of `lengths`, an int64 vector. Lengths that do not add up fail the run.
Ragged ragged_split(const Array& x, int axis, const Array& lengths);
/// Cuts `x` into `count` parts of length `each`. Lengths that do not add up fail the run.
Ragged ragged_equal_parts(const Array& x, int axis, const Expr& count, const Expr& each);
/// Cuts `x` into parts of length `each`, but for a shorter last one.
Ragged ragged_chunks(const Array& x, int axis, const Expr& each);
/// The slices of `x` along an axis, which goes away.
Ragged ragged_unstack(const Array& x, int axis);

/// The caller guarantees that positions lie within the sequence.
Array ragged_at(const Ragged& sequence, const Expr& position);
Ragged ragged_insert(const Ragged& sequence, const Expr& position, const Array& x);
Ragged ragged_erase(const Ragged& sequence, const Expr& position);

/// An empty sequence, or tensors that differ along another axis, fail the run.
Array ragged_concat(const Ragged& sequence, int64_t axis);
Array ragged_stack(const Ragged& sequence, int64_t axis);

}  // namespace ingot::frontend
