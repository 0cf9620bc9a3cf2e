#include <cmath>

#include "import/array/interpolation.h"
#include "import/operators.h"
#include "import/window.h"

namespace ingot::frontend {
namespace {

/// Mirrors indices into the axis: about the outer pixels' centres if corners align, else about their edges.
Array reflected(const Array& index, const Expr& extent, bool align_corners) {
  const Array phase = index % max(align_corners ? 2 * extent - 2 : 2 * extent, 1);
  return minimum(phase, -phase + (align_corners ? 2 * extent - 2 : 2 * extent - 1));
}

/// `coordinate` runs from -1 to 1 across the axis.
Taps grid_taps(NodeContext& node, const Array& coordinate, const Expr& extent) {
  const std::string_view mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool align_corners = node.flag("align_corners");
  const Array unbounded = align_corners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  const Array pixel = clamp(unbounded, -any_size.max, any_size.max);
  Taps taps =
      mode == "nearest"
          ? Taps{{cast(apply(Function::round, pixel), DataType::int64), node.emitter().full(pixel.type(), {}, 1)}}
          : taps_around(pixel, mode.ends_with("cubic") ? 4 : 2);
  if (padding == "zeros") return zero_outside(taps, extent);
  for (Tap& tap : taps) {
    tap.index = padding == "border" ? clamp(tap.index, 0, extent - 1) : reflected(tap.index, extent, align_corners);
  }
  return taps;
}

Outputs import_grid_sample(NodeContext& node) {
  const Array x = node.input(0);
  const Dims space = spatial_dims(x);
  const int rank = std::ssize(space);
  const Array given = promoted(node.input_of_rank(1, x.rank()));
  const Array grid =
      conformed(given, with_dim(with_dim(given.shape(), 0, x.dim(0)), -1, rank), "the grid does not fit");
  std::vector<Taps> taps;
  for (int axis = 0; axis < rank; ++axis) {
    taps.push_back(grid_taps(node, unsqueeze(pick(grid, -1, rank - 1 - axis), 1), space[axis]));
  }
  const Dims shape = joined({x.dim(0), x.dim(1)}, dims_between(grid.shape(), 1, rank + 1));
  return cast(interpolate(cast(x, grid.type()), shape, identity_position({x.dim(0), x.dim(1)}), {}, taps), x.type());
}

Outputs import_affine_grid(NodeContext& node) {
  const Dims size = node.sizes(1);
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) fail_validation("its size must have 4 or 5 elements");
  const Array theta = conformed(node.input(0), {size[0], rank, rank + 1}, "the matrices do not fit the size");
  const auto column = [&](int j) { return move_axis(placed_at(pick(theta, 2, j), 0, rank + 2), 1, -1); };
  Array grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Expr& extent = size[2 + axis];
    const Array twice = cast(node.emitter().arange(extent), theta.type()) * 2;
    const Array coordinates = (node.flag("align_corners") ? twice / max(extent - 1, 1) : (twice + 1) / extent) - 1;
    grid = grid + placed_at(coordinates, 1 + axis, rank + 2) * column(rank - 1 - axis);
  }
  return grid;
}

Outputs import_deform_conv(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array x = node.input(0), weights = node.input(1);
  const Dims space = spatial_dims(x);
  const Window window = read_window(node, spatial_dims(weights), space);
  const Dims output_sizes = window_output_sizes(emitter, window, space);
  const Expr taps = product(window.kernel), points = product(output_sizes);
  const Array by_group = split_axis(x, 1, node.integer("offset_group", 1));
  // Samples are laid out as [N, offset group, channel, tap, point].
  const Dims shape = {x.dim(0), by_group.dim(1), by_group.dim(2), taps, points};
  const auto per_sample = [&](size_t position, int width) {
    const Dims expected = joined({shape[0], shape[1] * taps * width}, output_sizes);
    return reshape(conformed(node.input(position), expected, "the offsets or the mask do not fit"),
                   {shape[0], shape[1], 1, taps, width, points});
  };
  const Position tap = unflatten(Expr::index(0, taps), window.kernel),
                 place = unflatten(Expr::index(1, points), output_sizes);
  std::vector<Taps> neighbours;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Expr regular =
        place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pads_begin[axis];
    const Array moved =
        cast(emitter.iota({taps, points}, regular), x.type()) + pick(per_sample(2, window.rank()), 4, axis);
    neighbours.push_back(zero_outside(taps_around(moved, 2), space[axis]));
  }
  Array samples = interpolate(by_group, shape, identity_position(dims_between(shape, 0, 3)), {}, neighbours);
  if (node.has_input(4)) samples = samples * pick(per_sample(4, 1), 4, 0);

  const int64_t groups = node.integer("group", 1);
  const Array columns = merge_axes(split_axis(merge_axes(samples, 1), 1, groups), 2);
  const Array filters = split_axis(reshape(weights, {weights.dim(0), weights.dim(1) * taps}), 0, groups);
  const Array y = reshape(matmul(filters, columns), joined({x.dim(0), weights.dim(0)}, output_sizes));
  return node.has_input(3) ? y + placed_at(node.input(3), 1, y.rank()) : y;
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

Outputs import_roi_align(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array x = node.input_of_rank(0, 4), images = node.input_of_rank(2, 1);
  const bool half_pixel = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Array corners = conformed(node.input(1), {images.dim(0), 4}, "it needs four coordinates a region") *
                            node.real("spatial_scale", 1) -
                        (half_pixel ? 0.5 : 0.0);
  const Dims bins = {node.integer("output_height", 1), node.integer("output_width", 1)};
  const int64_t ratio = node.integer("sampling_ratio", 0);
  Dims samples;
  Arrays counts, used;
  std::vector<Taps> taps;
  for (int axis = 0; axis < 2; ++axis) {
    const Expr& extent = x.dim(2 + axis);
    const Array start = placed_at(pick(corners, 1, 1 - axis), 0, region_rank);
    const Array length = placed_at(pick(corners, 1, 3 - axis), 0, region_rank) - start;
    const Array bin = (half_pixel ? length : maximum(length, 1)) / bins[axis];
    counts.push_back(ratio > 0 ? emitter.full(x.type(), {}, ratio) : apply(Function::ceil, bin));
    samples.push_back(ratio > 0 ? ratio : most_samples(counts[axis]));
    const Array sample = region_axis(emitter, samples[axis], 4 + axis, x.type());
    const Array at = start + region_axis(emitter, bins[axis], 2 + axis, x.type()) * bin +
                     (sample + 0.5) * bin / maximum(counts[axis], 1);
    used.push_back(sample < counts[axis]);
    taps.push_back(zero_outside(taps_around(clamp(at, 0, extent - 1), 2), extent));
    for (Tap& tap : taps.back()) tap.weight = where((at >= -1) & (at <= extent) & used[axis], tap.weight, 0);
  }
  if (node.choice("mode", {"avg", "max"}) == "avg") {
    const Array total = sum(sample_regions(x, images, bins, samples, taps, Function::add), {4, 5});
    return squeeze(total / maximum(counts[0] * counts[1], 1), {4, 5});
  }
  const Array terms =
      where(used[0] & used[1], sample_regions(x, images, bins, samples, taps, Function::max), -HUGE_VAL);
  return squeeze(where(minimum(counts[0], counts[1]) > 0, reduce(terms, Reduction::max, {4, 5}), 0), {4, 5});
}

Outputs import_max_roi_pool(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array x = node.input_of_rank(0, 4), regions = node.input_of_rank(1, 2);
  const Dims bins = to_dims(node.integers("pooled_shape"));
  if (bins.size() != 2) fail_validation("its pooled shape must have two sizes");
  const auto corner = [&](int column) {
    const Array scaled = placed_at(pick(regions, 1, column), 0, region_rank) * node.real("spatial_scale", 1);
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

}  // namespace

Family sampling_operators() {
  static constexpr Operator table[] = {
      {"AffineGrid", 20, in_float32<import_affine_grid>},
      {"DeformConv", 19, in_float32<import_deform_conv>},
      {"GridSample", 16, import_grid_sample},
      {"MaxRoiPool", 1, in_float32<import_max_roi_pool>, "Waits for the device."},
      {"RoiAlign", 10, in_float32<import_roi_align>, "Waits for the device if `sampling_ratio` is 0."},
  };
  return {"Sampling", table};
}

}  // namespace ingot::frontend
