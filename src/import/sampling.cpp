#include "import/sampling.h"

#include <cmath>
#include <limits>

#include "import/array/interpolation.h"

namespace ingot::frontend {
namespace {

/// Mirrors indices into the axis: about the outer pixels' centres if corners align, else about their edges.
Array reflected(const Array& index, const Expr& extent, bool align_corners) {
  const Array phase = index % max(align_corners ? 2 * extent - 2 : 2 * extent, 1);
  return minimum(phase, -phase + (align_corners ? 2 * extent - 2 : 2 * extent - 1));
}

/// `coordinate` runs from -1 to 1 across the axis.
Taps grid_taps(const GridSampling& how, const Array& coordinate, const Expr& extent) {
  const auto& [mode, padding, align_corners] = how;
  const Array unbounded = align_corners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  const Array pixel = clamp(unbounded, -any_size.max, any_size.max);
  Taps taps =
      mode == GridSampling::Mode::nearest
          ? Taps{{cast(apply(Function::round, pixel), DataType::int64), coordinate.emitter().full(pixel.type(), {}, 1)}}
          : taps_around(pixel, mode == GridSampling::Mode::cubic ? 4 : 2);
  if (padding == GridSampling::Padding::zeros) return zero_outside(taps, extent);
  for (Tap& tap : taps) {
    tap.index = padding == GridSampling::Padding::border ? clamp(tap.index, 0, extent - 1)
                                                         : reflected(tap.index, extent, align_corners);
  }
  return taps;
}

/// Regions are sampled as [region, channel, row, column, sample row, sample column].
constexpr int region_rank = 6;

Array region_axis(Emitter& emitter, const Expr& count, int axis, DataType type) {
  return placed_at(cast(emitter.arange(count), type), axis, region_rank);
}

/// The largest of the regions' counts, which only a run can tell.
Expr most_samples(const Array& counts) {
  return counts.emitter().read_integer(maximum(reduce(counts, Reduction::max, {0}), 1), SizeKind::count);
}

Array sample_regions(const Array& x, const Array& images, const Dims& bins, const Dims& samples,
                     const std::vector<Taps>& taps, Function combine) {
  const Dims shape = joined(joined({images.dim(0), x.dim(1)}, bins), samples);
  const Position leading = {Expr::datum(0, x.dim(0)), Expr::index(1, x.dim(1))};
  return interpolate(x, shape, leading, {placed_at(cast(images, DataType::int64), 0, region_rank)}, taps, combine);
}

/// The results of the regions that are `skipped`, if that is given, mean nothing.
Array align_regions(const Array& x, const Array& corners, const Array& images, const RoiAlignment& how,
                    const Array& skipped) {
  Emitter& emitter = x.emitter();
  const auto& [bins, spatial_scale, ratio, half_pixel, pooling] = how;
  Dims samples;
  Arrays counts, used;
  std::vector<Taps> taps;
  for (int axis = 0; axis < 2; ++axis) {
    const Expr& extent = x.dim(2 + axis);
    const Array start = placed_at(pick(corners, 1, 1 - axis), 0, region_rank);
    const Array length = placed_at(pick(corners, 1, 3 - axis), 0, region_rank) - start;
    const Array bin = (half_pixel ? length : maximum(length, 1)) / bins[axis];
    counts.push_back(ratio > 0 ? emitter.full(x.type(), {}, ratio) : apply(Function::ceil, bin));
    samples.push_back(ratio > 0 ? ratio : most_samples(skipped ? where(skipped, 0, counts[axis]) : counts[axis]));
    const Array sample = region_axis(emitter, samples[axis], 4 + axis, x.type());
    const Array at = start + region_axis(emitter, bins[axis], 2 + axis, x.type()) * bin +
                     (sample + 0.5) * bin / maximum(counts[axis], 1);
    used.push_back(sample < counts[axis]);
    taps.push_back(zero_outside(taps_around(clamp(at, 0, extent - 1), 2), extent));
    for (Tap& tap : taps.back()) tap.weight = where((at >= -1) & (at <= extent) & used[axis], tap.weight, 0);
  }
  if (pooling == RoiAlignment::Pooling::average) {
    const Array total = sum(sample_regions(x, images, bins, samples, taps, Function::add), {4, 5});
    return squeeze(total / maximum(counts[0] * counts[1], 1), {4, 5});
  }
  const bool by_term = pooling == RoiAlignment::Pooling::max_of_terms;
  const Array terms =
      where(used[0] & used[1], sample_regions(x, images, bins, samples, taps, by_term ? Function::max : Function::add),
            -HUGE_VAL);
  const double if_empty = by_term ? 0 : std::numeric_limits<float>::lowest();
  return squeeze(where(minimum(counts[0], counts[1]) > 0, reduce(terms, Reduction::max, {4, 5}), if_empty), {4, 5});
}

}  // namespace

Array grid_sample(const Array& x, const Array& coordinates, const GridSampling& how) {
  const Dims space = spatial_dims(x);
  const int rank = std::ssize(space);
  const Array given = promoted(coordinates);
  const Array grid =
      conformed(given, with_dim(with_dim(given.shape(), 0, x.dim(0)), -1, rank), "the grid does not fit");
  std::vector<Taps> taps;
  for (int axis = 0; axis < rank; ++axis) {
    taps.push_back(grid_taps(how, unsqueeze(pick(grid, -1, rank - 1 - axis), 1), space[axis]));
  }
  const Dims shape = joined({x.dim(0), x.dim(1)}, dims_between(grid.shape(), 1, rank + 1));
  return cast(interpolate(cast(x, grid.type()), shape, identity_position({x.dim(0), x.dim(1)}), {}, taps), x.type());
}

Array deform_conv(const Array& x, const Array& weights, const Array& bias, const Deformation& how) {
  Emitter& emitter = x.emitter();
  const Dims space = spatial_dims(x);
  const Window& window = how.window;
  const Dims output_sizes = window_output_sizes(emitter, window, space);
  const Expr taps = product(window.kernel), points = product(output_sizes);
  const Array by_group = split_axis(x, 1, how.offset_groups);
  // Samples are laid out as [N, offset group, channel, tap, point].
  const Dims shape = {x.dim(0), by_group.dim(1), by_group.dim(2), taps, points};
  const auto per_sample = [&](const Array& given, int width) {
    const Dims expected = joined({shape[0], shape[1] * taps * width}, output_sizes);
    return reshape(conformed(given, expected, "the offsets or the mask do not fit"),
                   {shape[0], shape[1], 1, taps, width, points});
  };
  const Position tap = unflatten(Expr::index(0, taps), window.kernel),
                 place = unflatten(Expr::index(1, points), output_sizes);
  std::vector<Taps> neighbours;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Expr regular =
        place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pads_begin[axis];
    const Array moved =
        cast(emitter.iota({taps, points}, regular), x.type()) + pick(per_sample(how.offsets, window.rank()), 4, axis);
    neighbours.push_back(zero_outside(taps_around(moved, 2), space[axis]));
  }
  Array samples = interpolate(by_group, shape, identity_position(dims_between(shape, 0, 3)), {}, neighbours);
  if (how.mask) samples = samples * pick(per_sample(how.mask, 1), 4, 0);

  const Array columns = merge_axes(split_axis(merge_axes(samples, 1), 1, how.groups), 2);
  const Array filters = split_axis(reshape(weights, {weights.dim(0), weights.dim(1) * taps}), 0, how.groups);
  const Array y = reshape(matmul(filters, columns), joined({x.dim(0), weights.dim(0)}, output_sizes));
  return bias ? y + placed_at(bias, 1, y.rank()) : y;
}

Array roi_align(const Array& x, const Array& regions, const Array& images, const RoiAlignment& how) {
  const Array corners =
      conformed(regions, {images.dim(0), 4}, "it needs four coordinates a region") * how.spatial_scale -
      (how.half_pixel ? 0.5 : 0.0);
  if (how.sampling_ratio > 0) return align_regions(x, corners, images, how, {});

  // Regions that are sampled together all cost as much as the largest, so the unusually large ones go separately.
  const Array sides = slice(corners, 1, 2, 2) - slice(corners, 1, 0, 2);
  const Array size = pick(reduce(sides, Reduction::max, {1}), 1, 0);
  const Array is_large = size > maximum(mean(size, {0}) * 2, how.bins[0] * 2);
  const Array large = true_offsets(is_large);
  const Array rest = align_regions(x, corners, images, how, placed_at(is_large, 0, region_rank));
  const Array aligned = align_regions(x, take(corners, large, 0), take(images, large, 0), how, {});
  Position target = identity_position(aligned.shape());
  target[0] = Expr::datum(0, images.dim(0));
  return scatter(rest, aligned, {placed_at(large, 0, aligned.rank())}, {target});
}

Array max_roi_pool(const Array& x, const Array& regions, const Dims& bins, float spatial_scale) {
  Emitter& emitter = x.emitter();
  const auto corner = [&](int column) {
    const Array scaled = placed_at(pick(regions, 1, column), 0, region_rank) * spatial_scale;
    return apply(Function::sign, scaled) * apply(Function::floor, apply(Function::abs, scaled) + 0.5);
  };
  Dims samples;
  Arrays used;
  std::vector<Taps> taps;
  for (int axis = 0; axis < 2; ++axis) {
    const Expr& extent = x.dim(2 + axis);
    const Array start = corner(2 - axis), bin = maximum(corner(4 - axis) - start + 1, 1) / bins[axis];
    const Array number = region_axis(emitter, bins[axis], 2 + axis, x.type());
    samples.push_back(most_samples(minimum(apply(Function::ceil, bin) + 1, extent)));
    const Array at = maximum(apply(Function::floor, number * bin) + start, 0) +
                     region_axis(emitter, samples[axis], 4 + axis, x.type());
    used.push_back(at < minimum(apply(Function::ceil, (number + 1) * bin) + start, extent));
    taps.push_back({{minimum(cast(at, DataType::int64), extent - 1), emitter.full(x.type(), {}, 1)}});
  }
  const Array inside = used[0] & used[1];
  const Array pixels =
      where(inside, sample_regions(x, pick(regions, 1, 0), bins, samples, taps, Function::max), -HUGE_VAL);
  return squeeze(where(reduce(inside, Reduction::max, {4, 5}), reduce(pixels, Reduction::max, {4, 5}), 0), {4, 5});
}

}  // namespace ingot::frontend
