// Nodes that TensorRT, ModelOpt and mmdeploy define. Their NMS nodes are in detection.cpp.

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "import/array/interpolation.h"
#include "import/operators.h"
#include "import/resize_axis.h"
#include "import/sampling.h"

namespace ingot::frontend {
namespace {

Outputs import_trt_fp8_quantize(NodeContext& node) {
  node.items() = {node.input(0), node.input(1),
                  node.has_input(2) ? node.input(2) : node.emitter().full(DataType::float8e4m3fn, {}, 0)};
  if (node.input(2).model_type() != DataType::float8e4m3fn) fail_validation("its zero point must be float8e4m3fn");
  return import_as("QuantizeLinear", node);
}

Outputs import_trt_fp8_dequantize(NodeContext& node) {
  if (const DataType type = node.input(0).model_type(); type != DataType::float8e4m3fn) {
    fail_validation("its input must be float8e4m3fn, not {}", to_string(type));
  }
  return import_as("DequantizeLinear", node);
}

/// Gives [batch, query, head, channel]. The levels' feature maps lie end to end along the values' second axis.
Array multiscale_deformable_attention(NodeContext& node) {
  const Array values = node.input_of_rank(0, 4), given = node.input_of_rank(3, 6);
  const Expr levels = node.input_of_rank(1, 2).dim(0);
  const Dims points = {values.dim(0), given.dim(1), values.dim(2), levels, given.dim(4)};
  const Array locations = conformed(given, joined(points, {2}), "the sampling locations do not fit");
  const Array weights = conformed(node.input(4), points, "it needs one weight a sampling location");
  const Array sizes = conformed(node.input(1), {levels, 2}, "it needs a height and a width for each level");
  // Samples are laid out as [batch, query, head, level, point, channel].
  const auto by_level = [](const Array& x) { return placed_at(cast(x, DataType::int64), 3, 6); };
  const Array starts = by_level(conformed(node.input(2), {levels}, "it needs a start for each level"));
  const Array height = by_level(pick(sizes, 1, 0)), width = by_level(pick(sizes, 1, 1));
  const auto taps_along = [&](int coordinate, const Array& extent) {
    const Array pixel = slice(locations, 5, coordinate, 1) * cast(extent, locations.type()) - 0.5;
    Taps taps = taps_around(clamp(pixel, -any_size.max, any_size.max), 2);
    for (Tap& tap : taps) {
      const Array inside = clamp(tap.index, 0, extent - 1);
      tap = {inside, where(equal(inside, tap.index), tap.weight, 0)};
    }
    return taps;
  };
  const Taps rows = taps_along(1, height), columns = taps_along(0, width);
  Taps neighbours;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      neighbours.push_back(
          {starts + row.index * width + column.index, row.weight * column.weight * unsqueeze(weights, 5)});
    }
  }
  const Dims shape = joined(points, {values.dim(3)});
  const Position at = identity_position(shape);
  const Array samples = interpolate(move_axis(values, 1, -1), shape, {at[0], at[2], at[5]}, {}, {neighbours});
  return squeeze(sum(samples, {3, 4}), {3, 4});
}

Outputs import_trt_deformable_attention(NodeContext& node) {
  return multiscale_deformable_attention(node);
}

Outputs import_mmcv_deformable_attention(NodeContext& node) {
  return merge_axes(multiscale_deformable_attention(node), 2);
}

Outputs import_mmcv_grid_sampler(NodeContext& node) {
  const Array x = node.input(0);
  return grid_sample(x, node.input_of_rank(1, x.rank()),
                     {.mode = static_cast<GridSampling::Mode>(node.numbered_choice("interpolation_mode", 3, 0)),
                      .padding = static_cast<GridSampling::Padding>(node.numbered_choice("padding_mode", 3, 0)),
                      .align_corners = node.flag("align_corners")});
}

/// From PyTorch's attributes, which give the height first.
Window deformable_window(NodeContext& node, const Array& weights) {
  const auto pair = [&](const std::string& name, Shape values, int64_t least) {
    if (values.size() != 2 || std::ranges::min(values) < least || std::ranges::max(values) > any_size.max) {
      fail_validation("the attribute {} must hold 2 numbers of at least {}", quote(name), least);
    }
    return values;
  };
  Shape padding = node.integers("padding", Shape{0, 0});
  // mmdeploy writes each twice for a convolution without a mask.
  if (padding.size() == 4 && padding[0] == padding[1] && padding[2] == padding[3]) padding = {padding[0], padding[2]};
  const Dims pads = to_dims(pair("padding", padding, 0)), kernel = spatial_dims(weights);
  for (const Expr& size : kernel) node.emitter().require_at_most(1, size, "its window is empty");
  return {kernel, pair("stride", node.integers("stride", Shape{1, 1}), 1),
          pair("dilation", node.integers("dilation", Shape{1, 1}), 1), pads, pads};
}

/// The inputs are the image, the offsets, any mask, the weights and an optional bias.
Array plugin_deform_conv(NodeContext& node, bool has_mask, const std::string& groups,
                         const std::string& offset_groups) {
  const size_t position = has_mask ? 3 : 2;
  const Array weights = node.input_of_rank(position, 4);
  return deform_conv(node.input_of_rank(0, 4), weights, node.optional_input(position + 1),
                     {.window = deformable_window(node, weights),
                      .offsets = node.input(1),
                      .mask = has_mask ? node.input(2) : Array(),
                      .groups = node.integer(groups, 1),
                      .offset_groups = node.integer(offset_groups, 1)});
}

Outputs import_trt_modulated_deform_conv(NodeContext& node) {
  return plugin_deform_conv(node, true, "group", "deformable_group");
}

template <bool has_mask>
Outputs import_mmcv_deform_conv(NodeContext& node) {
  return plugin_deform_conv(node, has_mask, "groups", "deform_groups");
}

Outputs import_trt_roi_align(NodeContext& node) {
  using enum RoiAlignment::Pooling;
  return roi_align(node.input_of_rank(0, 4), node.input(1), node.input_of_rank(2, 1),
                   {.bins = {node.integer("output_height", 1), node.integer("output_width", 1)},
                    .spatial_scale = node.real("spatial_scale", 1),
                    .sampling_ratio = node.integer("sampling_ratio", 0),
                    .half_pixel = node.numbered_choice("coordinate_transformation_mode", 2, 1) == 1,
                    .pooling = node.numbered_choice("mode", 2, 1) == 1 ? average : max_of_terms});
}

Array mmcv_regions(NodeContext& node, size_t position) {
  const Array given = node.input_of_rank(position, 2);
  return conformed(given, {given.dim(0), 5}, "a region needs an image and four coordinates");
}

Outputs import_mmcv_roi_align(NodeContext& node) {
  using enum RoiAlignment::Pooling;
  const Array regions = mmcv_regions(node, 1);
  return roi_align(node.input_of_rank(0, 4), slice(regions, 1, 1, 4), pick(regions, 1, 0),
                   {.bins = {node.integer("output_height", 7), node.integer("output_width", 7)},
                    .spatial_scale = node.real("spatial_scale", 1),
                    .sampling_ratio = node.integer("sampling_ratio", 0),
                    .half_pixel = node.flag("aligned", true),
                    .pooling = node.choice("mode", {"avg", "max"}) == "avg" ? average : max_of_samples});
}

/// Each region is taken from the level of a feature pyramid that suits its area.
Outputs import_mmcv_multi_level_roi_align(NodeContext& node) {
  using enum RoiAlignment::Pooling;
  const std::vector<float> strides = node.reals("featmap_strides");
  if (strides.empty() || strides.size() != node.inputs(1).size()) fail_validation("it needs one stride a feature map");
  const Array regions = mmcv_regions(node, 0), first = slice(regions, 1, 1, 2), sides = slice(regions, 1, 3, 2) - first;
  const Array scale =
      apply(Function::sqrt, slice(sides, 1, 0, 1) * slice(sides, 1, 1, 1)) / node.integer("finest_scale", 56) + 1e-6;
  const float factor = node.real("roi_scale_factor", -1);
  const Array grown = factor > 0 ? (sides + 1) * factor - 1 : sides, start = first - (grown - sides) / 2;
  const Array corners = concat({start, start + maximum(grown, 0)}, 1);
  RoiAlignment how = {.bins = {node.integer("output_height", 7), node.integer("output_width", 7)},
                      .spatial_scale = 1,
                      .sampling_ratio = node.integer("sampling_ratio", 2),
                      .half_pixel = node.flag("aligned"),
                      .pooling = node.numbered_choice("pool_mode", 2, 0) == 1 ? average : max_of_samples};
  Array level = node.emitter().full(DataType::int64, scale.shape(), 0);
  for (int i = 1; i < std::ssize(strides); ++i) level = where(scale >= std::ldexp(1.0, i), i, level);
  Array y;
  for (int i = 0; i < std::ssize(strides); ++i) {
    how.spatial_scale = 1 / strides[i];
    // Other levels' regions are emptied, so that they do not raise the number of samples.
    const Array is_here = equal(level, i);
    const Array pooled = roi_align(node.input_of_rank(1 + i, 4), where(is_here, corners, 0), pick(regions, 1, 0), how);
    y = y ? where(placed_at(is_here, 0, 4), pooled, y) : pooled;
  }
  return y;
}

/// The indices have the leading axes of the data, and the last of those is the one that they address.
Outputs import_gather_topk(NodeContext& node) {
  const Array x = node.input(0), indices = cast(node.input(1), DataType::int64);
  const Dims shape = joined(indices.shape(), dims_between(x.shape(), indices.rank(), x.rank()));
  return take_along(x, broadcast_to(placed_at(indices, 0, x.rank()), shape), normalize_axis(-1, indices.rank()));
}

/// Anchors at each cell of a grid, whose height and width are the lengths of the second and third inputs.
Outputs import_grid_priors(NodeContext& node) {
  const Array given = node.input_of_rank(0, 2);
  const Array anchors = conformed(given, {given.dim(0), 4}, "an anchor needs four coordinates");
  const auto shifts = [&](int axis, const std::string& stride) {
    return placed_at(node.emitter().arange(node.input(1 + axis).dim(0)) * node.integer(stride), axis, 4);
  };
  const Array shift = where(equal(node.emitter().arange(4) % 2, 0), shifts(1, "stride_w"), shifts(0, "stride_h"));
  return merge_axes(merge_axes(anchors + cast(shift, anchors.type()), 0), 0);
}

Outputs import_bicubic_interpolate(NodeContext& node) {
  Array x = node.input_of_rank(0, 4);
  const std::vector<float> scales = node.reals("scale_factor");
  if (scales.size() != 2) fail_validation("it needs a scale for the height and one for the width");
  const ResizeMethod method = {"cubic", node.flag("align_corners") ? "align_corners" : "half_pixel"};
  for (int axis = 2; axis < 4; ++axis) {
    const float scale = scales[axis - 2];
    if (!(scale >= 1 && scale < 1e6F) || scale != std::floor(scale))
      fail_validation("its scales must be whole numbers");
    const auto factor = static_cast<int64_t>(scale);
    x = resize_axis(x, {axis, x.dim(axis) * factor, Ratio{factor}}, method);
  }
  return x;
}

/// Of [batch, tokens, channels], with an optional additive mask. The second output is the softmax.
Outputs import_mmdeploy_attention(NodeContext& node) {
  const Array q = node.input_of_rank(0, 3);
  const Array root = apply(Function::sqrt, cast(node.emitter().iota({}, q.dim(2)), DataType::float32));
  const Array scores =
      matmul(q / node.emitter().simplified(cast(root, q.type())), move_axis(node.input_of_rank(1, 3), 1, 2));
  const Array weights = softmax(node.has_input(3) ? scores + broadcast_to(node.input(3), scores.shape()) : scores, 2);
  return {matmul(weights, node.input_of_rank(2, 3)), weights};
}

Outputs import_mmdeploy_instance_norm(NodeContext& node) {
  return import_as("InstanceNormalization", node);
}

}  // namespace

Family tensorrt_operators() {
  static constexpr Operator table[] = {
      {"GatherTopk", any_domain, import_gather_topk},
      {"GridPriorsTRT", any_domain, import_grid_priors},
      {"MMCVDeformConv2d", any_domain, in_float32<import_mmcv_deform_conv<false>>},
      {"MMCVModulatedDeformConv2d", any_domain, in_float32<import_mmcv_deform_conv<true>>},
      {"MMCVMultiLevelRoiAlign", any_domain, in_float32<import_mmcv_multi_level_roi_align>,
       "Samples every level for each region. Waits for the device if `sampling_ratio` is 0."},
      {"MMCVMultiScaleDeformableAttention", any_domain, in_float32<import_mmcv_deformable_attention>},
      {"MMCVRoiAlign", any_domain, in_float32<import_mmcv_roi_align>, "Waits for the device if `sampling_ratio` is 0."},
      {"ModulatedDeformConv2d", any_domain, in_float32<import_trt_modulated_deform_conv>},
      {"MultiscaleDeformableAttnPlugin_TRT", any_domain, in_float32<import_trt_deformable_attention>},
      {"ROIAlign_TRT", any_domain, in_float32<import_trt_roi_align>, "Waits for the device if `sampling_ratio` is 0."},
      {"ScaledDotProductAttentionTRT", any_domain, import_mmdeploy_attention},
      {"TRTBicubicInterpolate", any_domain, in_float32<import_bicubic_interpolate>, "Whole scales, as in the plugin."},
      {"TRTInstanceNormalization", any_domain, import_mmdeploy_instance_norm},
      {"TRT_FP8DequantizeLinear", any_domain, import_trt_fp8_dequantize},
      {"TRT_FP8QuantizeLinear", any_domain, import_trt_fp8_quantize, "Gives float8e4m3fn."},
      {"grid_sampler", any_domain, import_mmcv_grid_sampler, "As PyTorch's `grid_sample`."},
  };
  return {"TensorRT and mmdeploy", table};
}

}  // namespace ingot::frontend
