#include "import/array/interpolation.h"

#include <cmath>

#include "base/shape.h"

namespace ingot::frontend {

Array linear_weight(const Array& distance) {
  return maximum(1 - apply(Function::abs, distance), 0);
}

Array cubic_weight(const Array& distance, double a) {
  const Array d = apply(Function::abs, distance);
  const Array near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Array far = (((d - 5) * d + 8) * d - 4) * a;
  // The clamp changes no weight. It gives the fp16 range analysis a bound on the result.
  const double limit = 1 + std::abs(a) / 4;
  return clamp(where(d <= 1, near, where(d < 2, far, 0)), -limit, limit);
}

Taps taps_around(const Array& coordinate, int count) {
  const Array base = apply(Function::floor, coordinate);
  Taps taps;
  for (int offset = 1 - count / 2; offset <= count / 2; ++offset) {
    const Array distance = coordinate - base - offset;
    taps.push_back(
        {cast(base, DataType::int64) + offset, count == 2 ? linear_weight(distance) : cubic_weight(distance, -0.75)});
  }
  return taps;
}

Taps zero_outside(Taps taps, const Expr& extent) {
  for (Tap& tap : taps) {
    const Array inside = clamp(tap.index, 0, extent - 1);
    tap = {inside, where(equal(inside, tap.index), tap.weight, 0)};
  }
  return taps;
}

Array interpolate(const Array& x, const Dims& shape, Position leading, Arrays subscripts,
                  const std::vector<Taps>& taps_by_axis, Function combine) {
  const size_t first_tap = subscripts.size();
  Shape counts;
  for (const Taps& taps : taps_by_axis) {
    leading.push_back(Expr::datum(std::ssize(subscripts), x.dim(std::ssize(leading))));
    subscripts.emplace_back();
    counts.push_back(std::ssize(taps));
  }
  if (element_count(counts) > 1024) {
    fail(Code::unsupported, Remedy{"interpolate over fewer axes"}, "each point has over 1024 neighbours");
  }
  Array total;
  Shape choice(counts.size());
  do {
    Array weight;
    for (size_t axis = 0; axis < choice.size(); ++axis) {
      const Tap& tap = taps_by_axis[axis][choice[axis]];
      subscripts[first_tap + axis] = tap.index;
      weight = weight ? weight * tap.weight : tap.weight;
    }
    const Array term = gather(x, shape, subscripts, leading) * weight;
    total = total ? apply(combine, {total, term}) : term;
  } while (advance(choice, counts));
  return total;
}

}  // namespace ingot::frontend
