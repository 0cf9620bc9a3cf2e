#pragma once

#include "import/array/array.h"

namespace ingot::frontend {

/// The weight of a sample at a signed `distance` from the point in question.
Array linear_weight(const Array& distance);
/// Keys' kernel, with slope `a` at distance 1.
Array cubic_weight(const Array& distance, double a);

/// A neighbour along one axis. The index lies within the axis.
struct Tap {
  Array index;
  Array weight;
};
using Taps = std::vector<Tap>;

/// The `count` (2 or 4) neighbours of each coordinate, with indices that may still lie outside.
Taps taps_around(const Array& coordinate, int count);
/// Taps outside [0, extent) get no weight.
Taps zero_outside(Taps taps, const Expr& extent);

/// `x[leading..., one tap of each further axis]`, weighted, and combined over every choice of taps. The result has
/// `shape`, over which `leading` ranges; its datum j is `subscripts[j]`.
Array interpolate(const Array& x, const Dims& shape, Position leading, Arrays subscripts,
                  const std::vector<Taps>& taps_by_axis, Function combine = Function::add);

}  // namespace ingot::frontend
