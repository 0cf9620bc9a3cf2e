#include "import/resize_axis.h"

#include "import/array/emitter.h"
#include "import/array/interpolation.h"

namespace ingot::frontend {
namespace {

/// Output element i lies at (slope * i + shift) / divisor in the input.
template <typename Number>
struct Line {
  Number slope;
  Number shift;
  Number divisor;
};

/// For a scale of p / q. `several` is 1 if the output has more than one element, and else 0.
template <typename Number>
Line<Number> source_line(std::string_view transformation, const Number& p, const Number& q, const Number& in,
                         const Number& out, const Number& several) {
  const Number zero = several * 0;
  if (transformation == "asymmetric") return {q, zero, p};
  if (transformation == "tf_half_pixel_for_nn") return {q * 2, q, p * 2};
  if (transformation == "pytorch_half_pixel") return {q * 2, (q - p) * several, p * 2};
  if (transformation == "half_pixel_symmetric") return {q * 2, q - p + in * p - out * q, p * 2};
  return {q * 2, q - p, p * 2};
}

Array real_number(Emitter& emitter, const Expr& value) {
  return cast(emitter.iota({}, value), DataType::float64);
}

Array real_scale(Emitter& emitter, const ResizedAxis& target) {
  if (!target.exact_scale) return target.scale;
  return real_number(emitter, target.exact_scale->numerator) / target.exact_scale->denominator;
}

Array real_coordinates(Emitter& emitter, const ResizedAxis& target, const Expr& extent,
                       std::string_view transformation) {
  const Array i = cast(emitter.arange(target.length), DataType::float64);
  const Array scale = real_scale(emitter, target), several = real_number(emitter, is_less(1, target.length));
  if (target.crop_start) {
    const Array share = where(several > 0, i / (target.length - 1), 0.5);
    return (target.crop_start + share * (target.crop_end - target.crop_start)) * (extent - 1);
  }
  const Line line = source_line(transformation, scale, real_number(emitter, 1), real_number(emitter, extent),
                                real_number(emitter, target.length), several);
  return where(equal(scale, 1), i, (line.slope * i + line.shift) / line.divisor);
}

/// Over index 0, the output's position.
std::optional<Ratio> exact_coordinate(const ResizedAxis& target, const Expr& extent, std::string_view transformation) {
  const Expr i = Expr::index(0, target.length);
  // The corners meet even where the scale does not give a whole length.
  if (transformation == "align_corners") return Ratio{i * (extent - 1), max(target.length - 1, 1)};
  if (!target.exact_scale || target.crop_start) return std::nullopt;
  const auto& [p, q] = *target.exact_scale;
  Line line = source_line(transformation, p, q, extent, target.length, is_less(1, target.length));
  // This is the only mode whose formula would shift the elements at a scale of 1.
  if (transformation == "tf_half_pixel_for_nn") line.shift = select(is_equal(p, q), 0, line.shift);
  return Ratio{line.slope * i + line.shift, max(line.divisor, 1)};
}

Array nearest_indices(Emitter& emitter, const ResizedAxis& target, const Expr& extent, const ResizeMethod& method) {
  const bool rounds = method.nearest_mode.starts_with("round");
  // round_prefer_floor is ceil(x - 0.5), and round_prefer_ceil is floor(x + 0.5).
  const bool up = method.nearest_mode == "ceil" || method.nearest_mode == "round_prefer_floor";
  const int halves = !rounds ? 0 : up ? -1 : 1;
  if (const auto exact = exact_coordinate(target, extent, method.transformation)) {
    const Expr top = exact->numerator * 2 + exact->denominator * halves, bottom = exact->denominator * 2;
    return emitter.iota({target.length}, up ? ceil_div(top, bottom) : floor_div(top, bottom));
  }
  const Array moved = real_coordinates(emitter, target, extent, method.transformation) + halves * 0.5;
  return cast(apply(up ? Function::ceil : Function::floor, moved), DataType::int64);
}

/// Coordinates as whole and fractional parts.
struct SplitCoordinates {
  Array base;
  Array fraction;
};

SplitCoordinates split_coordinates(const Array& x, const ResizedAxis& target, std::string_view transformation) {
  Emitter& emitter = x.emitter();
  const Expr& extent = x.dim(target.axis);
  if (const auto exact = exact_coordinate(target, extent, transformation)) {
    const auto& [top, bottom] = *exact;
    return {emitter.iota({target.length}, floor_div(top, bottom)),
            cast(emitter.iota({target.length}, mod(top, bottom)), x.type()) / bottom};
  }
  const Array coordinates = real_coordinates(emitter, target, extent, transformation);
  const Array base = apply(Function::floor, coordinates);
  return {cast(base, DataType::int64), cast(coordinates - base, x.type())};
}

/// How many neighbours on each side have weight. Antialiasing widens the filter as the image shrinks.
Expr filter_radius(Emitter& emitter, const ResizedAxis& target, const ResizeMethod& method) {
  const int radius = method.mode == "linear" ? 1 : 2;
  if (!method.antialias) return radius;
  if (const auto& scale = target.exact_scale)
    return max(ceil_div(scale->denominator * radius, scale->numerator), radius);
  return emitter.read_integer(apply(Function::ceil, radius / minimum(target.scale, 1)), SizeKind::count);
}

Array filtered(const Array& x, const ResizedAxis& target, const ResizeMethod& method) {
  Emitter& emitter = x.emitter();
  const int axis = target.axis;
  const SplitCoordinates at = split_coordinates(x, target, method.transformation);
  const Expr radius = filter_radius(emitter, target, method);
  const Array offsets = emitter.arange(radius * 2) + (1 - radius);
  const Array indices = unsqueeze(at.base, 1) + offsets;
  Array distances = cast(offsets, x.type()) - unsqueeze(at.fraction, 1);
  if (method.antialias) distances = distances * cast(minimum(real_scale(emitter, target), 1), x.type());
  Array weights = method.mode == "linear" ? linear_weight(distances) : cubic_weight(distances, method.cubic_a);
  if (method.exclude_outside) weights = where((indices >= 0) & (indices < x.dim(axis)), weights, 0);
  if (method.exclude_outside || method.antialias) weights = weights / sum(weights, {1});

  if (method.antialias) {
    return pick(sum(take_clamped(x, indices, axis) * placed_at(weights, axis, x.rank() + 1), {axis + 1}), axis + 1, 0);
  }
  Array total;
  for (int64_t tap = 0; tap < radius.offset() * 2; ++tap) {
    const Array term = take_clamped(x, pick(indices, 1, tap), axis) * placed_at(pick(weights, 1, tap), axis, x.rank());
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Array resize_axis(const Array& x, const ResizedAxis& target, const ResizeMethod& method) {
  if (target.length == 0) return slice(x, target.axis, 0, 0);
  if (method.mode != "nearest") return filtered(x, target, method);
  return take_clamped(x, nearest_indices(x.emitter(), target, x.dim(target.axis), method), target.axis);
}

Array is_extrapolated(const ResizedAxis& target, const Expr& extent) {
  const Array coordinates = real_coordinates(target.crop_start.emitter(), target, extent, {});
  return (coordinates < 0) | (coordinates > extent - 1);
}

}  // namespace ingot::frontend
