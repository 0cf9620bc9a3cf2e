#include <algorithm>

#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_transpose(NodeContext& node) {
  const Array x = node.input(0);
  if (node.has("perm")) return transpose(x, normalize_axes(node.integers("perm"), x.rank()));
  const Axes axes = axis_range(0, x.rank());
  return transpose(x, {axes.rbegin(), axes.rend()});
}

Outputs import_concat(NodeContext& node) {
  Arrays parts = node.inputs();
  const int64_t axis = node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis");
  // As in ONNX Runtime, a part of no length need not fit the others.
  const auto filled = std::ranges::find_if(parts, [](const Array& x) { return x.count() != 0; });
  for (Array& x : parts) {
    if (filled == parts.end() || x.rank() != filled->rank() || x.dim(axis) != 0) continue;
    x = node.emitter().full(x.type(), with_dim(filled->shape(), normalize_axis(axis, x.rank()), 0), 0);
  }
  return concat(parts, axis);
}

/// The named axes, or else the first `count`.
Axes axes_or_leading(const std::optional<Shape>& named, size_t count, int rank) {
  Axes axes = named ? normalize_axes(*named, rank) : axis_range(0, std::min<int>(count, rank));
  if (axes.size() != count) fail_validation("it has amounts for {} axes, but works on {}", count, axes.size());
  return axes;
}

/// A slice's bound, counted from the start and kept within [low, high].
Expr slice_bound(const Expr& bound, const Expr& extent, const Expr& low, const Expr& high) {
  // Exporters write "all the way" as the limit of int32 or of int64.
  const int64_t far = std::max(any_size.max, extent.constant().value_or(0));
  if (bound.is_constant() && bound.offset() >= far) return high;
  if (bound.is_constant() && bound.offset() <= -far) return min(low, high);
  return min(max(bound + is_less(bound, 0) * extent, low), high);
}

Array strided_slice(const Array& x, int axis, const Expr& start, const Expr& end, int64_t step) {
  if (step == 0) fail_validation("a step is 0");
  step = std::clamp(step, -any_size.max, any_size.max);
  const Expr& extent = x.dim(axis);
  if (step > 0) {
    const Expr first = slice_bound(start, extent, 0, extent);
    const Expr span = slice_bound(end, extent, 0, extent) - first;
    const Expr count = ceil_div(first == 0 ? span : max(span, 0), step);
    // Broadcasting must be able to tell that x[k : k + 1] has at most one element.
    const bool is_single =
        start.is_constant() && end.is_constant() && start.offset() < end.offset() && start + 1 == end;
    return slice(x, axis, first, is_single ? min(count, 1) : count, step);
  }
  const Expr first = slice_bound(start, extent, 0, extent - 1);
  return slice(x, axis, first, ceil_div(max(first - slice_bound(end, extent, -1, extent - 1), 0), -step), step);
}

/// For a step that only the run knows, and whose sign it may decide too.
Array slice_by_computed_step(const Array& x, int axis, const Expr& start, const Expr& end, const Expr& step) {
  const Expr& extent = x.dim(axis);
  const Expr stride = max(step, -step), backward = is_less(step, 0);
  x.emitter().builder().require(stride - 1, "a step is 0");
  const Expr first = select(backward, slice_bound(start, extent, 0, extent - 1), slice_bound(start, extent, 0, extent));
  const Expr span =
      select(backward, first - slice_bound(end, extent, -1, extent - 1), slice_bound(end, extent, 0, extent) - first);
  const Expr count = ceil_div(min(max(span, 0), extent), max(stride, 1));
  return take(x, x.emitter().arange(count) * step + first, axis);
}

/// Gives Slice's lists a fixed length: that of any that has one, or else the rank, with whole axes added.
void fix_list_lengths(NodeContext& node) {
  Emitter& emitter = node.emitter();
  std::vector<size_t> open;
  std::optional<Expr> fixed;
  for (size_t position = 1; position <= 4; ++position) {
    if (!node.has_input(position)) continue;
    const Expr count = node.input(position).count();
    if (count.is_constant())
      fixed = count;
    else
      open.push_back(position);
  }
  if (open.empty() || (!fixed && node.has_input(3))) return;
  const Expr given = fixed ? *fixed : node.input(1).count(), length = fixed ? *fixed : node.input(0).rank();
  emitter.require_at_most(given, length, "it has more bounds than its input has axes");
  for (const size_t position : open) {
    if (!fixed) emitter.specialize_on(node.input(position));
    const Array list =
        conformed(flattened(node.input(position)), {given}, "starts, ends, axes and steps differ in length");
    const int64_t whole_axis = position == 1 ? 0 : position == 2 ? any_size.max : 1;
    node.items()[position] = pad(list, 0, 0, length - given, whole_axis);
  }
}

Outputs import_slice(NodeContext& node) {
  Array x = node.input(0);
  const bool by_attribute = node.opset() < 10;
  fix_list_lengths(node);
  const auto named = node.integers_or_input("axes", 3);
  if (node.has_input(4)) node.emitter().specialize_on(node.input(4));
  const Dims starts = by_attribute ? to_dims(node.integers("starts")) : node.sizes(1, SizeKind::offset);
  const Dims ends = by_attribute ? to_dims(node.integers("ends")) : node.sizes(2, SizeKind::offset);
  const Axes axes = axes_or_leading(named, starts.size(), x.rank());
  const Dims steps = node.has_input(4) ? node.sizes(4, SizeKind::offset) : Dims(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size())
    fail_validation("starts, ends and steps differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    x = steps[i].is_constant() ? strided_slice(x, axes[i], starts[i], ends[i], steps[i].offset())
                               : slice_by_computed_step(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Dims split_lengths(NodeContext& node, const Expr& extent) {
  if (node.has("split")) return to_dims(node.integers("split"));
  if (node.has_input(1) && node.input(1).count() != 0) return node.sizes(1);
  const auto parts = static_cast<int64_t>(node.output_count());
  Dims lengths(parts, ceil_div(extent, parts));
  if (node.opset() >= 18) lengths.back() = extent - lengths[0] * (parts - 1);
  return lengths;
}

Outputs import_split(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  const Dims lengths = split_lengths(node, x.dim(axis));
  Dims starts = {0};
  for (const Expr& length : lengths) {
    node.emitter().require_at_most(0, length, "a part has a negative length");
    starts.push_back(starts.back() + length);
  }
  node.emitter().require_equal(starts.back(), x.dim(axis), "the parts do not add up to the whole");
  Arrays parts;
  for (size_t i = 0; i < lengths.size(); ++i) parts.push_back(slice(x, axis, starts[i], lengths[i]));
  return parts;
}

Outputs import_tile(NodeContext& node) {
  const Array x = node.input(0);
  Dims shape = node.sizes(1);
  if (std::ssize(shape) != x.rank()) fail_validation("it needs one repeat count an axis");
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] * x.dim(axis);
  if (product(shape) == 0) return node.emitter().full(x.type(), shape, 0);
  Position source = identity_position(shape);
  for (int axis = 0; axis < x.rank(); ++axis) source[axis] = mod(source[axis], x.dim(axis));
  return reindex(x, shape, {source});
}

/// Pads with the axis's own elements.
Array pad_by_repeating(const Array& whole, int axis, const Expr& before, const Expr& after, std::string_view mode) {
  if (before == 0 && after == 0) return whole;
  const Array x = pad(whole, axis, min(before, 0), min(after, 0));
  const Expr& extent = x.dim(axis);
  const Dims shape = with_dim(x.shape(), axis, before + whole.dim(axis) + after);
  x.emitter().require_at_most(min(shape[axis], 1), extent, "an empty axis has no element to repeat");
  Position source = identity_position(shape);
  const Expr from = source[axis] - max(before, 0);
  if (mode == "edge") source[axis] = min(max(from, 0), extent - 1);
  if (mode == "wrap") source[axis] = mod(from, max(extent, 1));
  if (mode == "reflect") {
    const Expr period = max(2 * extent - 2, 1);
    source[axis] = min(mod(from, period), period - mod(from, period));
  }
  return reindex(x, shape, {source});
}

Outputs import_pad(NodeContext& node) {
  Emitter& emitter = node.emitter();
  Array x = node.input(0);
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const auto named = node.integers_or_input("axes", 3);
  const Dims pads =
      node.opset() < 11 && !node.has_input(1) ? to_dims(node.integers("pads")) : node.sizes(1, SizeKind::offset);
  const Axes axes = named ? normalize_axes(*named, x.rank()) : axis_range(0, x.rank());
  if (pads.size() != 2 * axes.size()) fail_validation("it needs two amounts for each of {} axes", axes.size());

  const bool has_value = node.has_input(2) && node.input(2).count() != 0;
  const Array value = has_value ? sole_element(node.input(2)) : emitter.full(x.type(), {}, node.real("value", 0));
  const auto fill = emitter.find_constant(value);
  Array inside = emitter.full(DataType::boolean, x.shape(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr &before = pads[i], &after = pads[i + axes.size()];
    x = mode == "constant" ? pad(x, axes[i], before, after, fill ? element_at(*fill, 0) : 0)
                           : pad_by_repeating(x, axes[i], before, after, mode);
    if (!fill) inside = pad(inside, axes[i], before, after);
  }
  return fill || mode != "constant" ? x : where(inside, x, value);
}

Outputs import_center_crop_pad(NodeContext& node) {
  Array x = node.input(0);
  const Dims lengths = node.sizes(1);
  const auto named = node.has("axes") ? std::optional(node.integers("axes")) : std::nullopt;
  const Axes axes = axes_or_leading(named, lengths.size(), x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = lengths[i] - x.dim(axes[i]);
    const Expr before = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    x = pad(x, axes[i], before, growth - before);
  }
  return x;
}

Outputs import_depth_to_space(NodeContext& node) {
  const Array x = node.input_of_rank(0, 4);
  const Expr block = node.integer("blocksize");
  // Both ways give [N, C, H, block, W, block].
  const Array by_block = split_axis(split_axis(x, 1, block), 2, block);
  const Array blocks = node.choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? transpose(by_block, {0, 3, 4, 1, 5, 2})
                           : transpose(split_axis(split_axis(x, 1, by_block.dim(3)), 2, block), {0, 1, 4, 2, 5, 3});
  return merge_axes(merge_axes(blocks, 4), 2);
}

Outputs import_space_to_depth(NodeContext& node) {
  const Array x = node.input_of_rank(0, 4);
  const int64_t block = node.integer("blocksize");
  if (block < 1) fail_validation("the block size must be positive");
  const Dims shape = {x.dim(0), x.dim(1), floor_div(x.dim(2), block), block, floor_div(x.dim(3), block), block};
  node.emitter().require_equal(mod(x.dim(2), block) + mod(x.dim(3), block), 0, "the image is not whole blocks");
  const Position at = identity_position(shape);
  const Array blocks = reindex(x, shape, {{at[0], at[1], at[2] * block + at[3], at[4] * block + at[5]}});
  return merge_axes(merge_axes(transpose(blocks, {0, 3, 5, 1, 2, 4}), 1), 1);
}

Outputs import_trilu(NodeContext& node) {
  const Array x = node.input(0);
  const Array diagonal = indices_along(x, -1) - indices_along(x, -2);
  const ArrayLike k = node.has_input(1) ? ArrayLike(sole_element(node.input(1))) : ArrayLike(0);
  return where(node.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

}  // namespace

Family movement_operators() {
  static constexpr Operator table[] = {
      {"CenterCropPad", 18, import_center_crop_pad},
      {"Concat", 1, import_concat},
      {"DepthToSpace", 1, import_depth_to_space},
      {"Pad", 2, import_pad},
      {"Slice", 1, import_slice},
      {"SpaceToDepth", 1, import_space_to_depth},
      {"Split", 1, import_split},
      {"Tile", 6, import_tile},
      {"Transpose", 1, import_transpose},
      {"Trilu", 14, import_trilu},
  };
  return {"Movement", table};
}

}  // namespace ingot::frontend
