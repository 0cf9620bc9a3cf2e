#include "import/sampling.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_grid_sample(NodeContext& node) {
  using enum GridSampling::Mode;
  using enum GridSampling::Padding;
  const std::string_view mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const Array x = node.input(0);
  return grid_sample(x, node.input_of_rank(1, x.rank()),
                     {.mode = mode == "nearest"         ? nearest
                              : mode.ends_with("cubic") ? cubic
                                                        : linear,
                      .padding = padding == "zeros"    ? zeros
                                 : padding == "border" ? border
                                                       : reflection,
                      .align_corners = node.flag("align_corners")});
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
  const Array x = node.input(0), weights = node.input(1);
  return deform_conv(x, weights, node.optional_input(3),
                     {.window = read_window(node, spatial_dims(weights), spatial_dims(x)),
                      .offsets = node.input(2),
                      .mask = node.optional_input(4),
                      .groups = node.integer("group", 1),
                      .offset_groups = node.integer("offset_group", 1)});
}

Outputs import_roi_align(NodeContext& node) {
  using enum RoiAlignment::Pooling;
  const bool half_pixel = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return roi_align(node.input_of_rank(0, 4), node.input(1), node.input_of_rank(2, 1),
                   {.bins = {node.integer("output_height", 1), node.integer("output_width", 1)},
                    .spatial_scale = node.real("spatial_scale", 1),
                    .sampling_ratio = node.integer("sampling_ratio", 0),
                    .half_pixel = half_pixel,
                    .pooling = node.choice("mode", {"avg", "max"}) == "avg" ? average : max_of_terms});
}

Outputs import_max_roi_pool(NodeContext& node) {
  const Dims bins = to_dims(node.integers("pooled_shape"));
  if (bins.size() != 2) fail_validation("its pooled shape must have two sizes");
  return max_roi_pool(node.input_of_rank(0, 4), node.input_of_rank(1, 2), bins, node.real("spatial_scale", 1));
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
