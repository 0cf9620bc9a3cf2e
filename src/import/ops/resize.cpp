#include <algorithm>
#include <cmath>

#include "import/operators.h"
#include "import/resize_axis.h"

namespace ingot::frontend {
namespace {

using ResizedAxes = std::vector<ResizedAxis>;

/// The first convergent of the continued fraction that rounds to `scale`: 7/10 for the float nearest to 0.7.
Ratio simplest_ratio(float scale) {
  if (!(scale > 1e-6F && scale < 1e6F)) fail_validation("{} is not a usable scale", scale);
  int64_t top = 1, bottom = 0, earlier_top = 0, earlier_bottom = 1;
  for (double rest = scale;; rest = 1 / (rest - std::floor(rest))) {
    const auto whole = static_cast<int64_t>(rest);
    earlier_top = std::exchange(top, whole * top + earlier_top);
    earlier_bottom = std::exchange(bottom, whole * bottom + earlier_bottom);
    if (static_cast<float>(static_cast<double>(top) / static_cast<double>(bottom)) == scale) return {top, bottom};
  }
}

Ratio ratio_of(const Expr& top, const Expr& bottom) {
  const auto whole = bottom == 0 ? std::nullopt : exact_quotient(top, bottom);
  return whole ? Ratio{*whole} : Ratio{top, max(bottom, 1)};
}

/// The graph depends on which axes change, so if no element of the list is known, the model is specialised on it.
Array resize_list(const Array& list, const Axes& axes) {
  Emitter& emitter = list.emitter();
  const auto elements = emitter.elements(list);
  if (std::ranges::all_of(elements, [](const SymbolicElement& e) { return std::holds_alternative<Unknown>(e); })) {
    emitter.specialize_on(list);
  }
  return conformed(list, {std::ssize(axes)}, "it needs one scale or size an axis");
}

ResizedAxes by_scales(const Array& x, const Axes& axes, const Array& given) {
  Emitter& emitter = x.emitter();
  const Array scales = resize_list(given, axes);
  ResizedAxes targets;
  for (const SymbolicElement& element : emitter.elements(scales)) {
    const int64_t i = std::ssize(targets);
    ResizedAxis& target = targets.emplace_back(ResizedAxis{axes[i]});
    const Expr& extent = x.dim(axes[i]);
    if (const auto* number = std::get_if<Scalar>(&element)) target.exact_scale = simplest_ratio(number->real());
    if (const auto* ratio = std::get_if<Ratio>(&element)) target.exact_scale = *ratio;
    if (target.exact_scale) {
      target.length = floor_div(extent * target.exact_scale->numerator, target.exact_scale->denominator);
    } else {
      target.scale = cast(pick(scales, 0, i), DataType::float64);
      target.length = emitter.read_integer(pick(scales, 0, i) * extent, SizeKind::count);
    }
  }
  return targets;
}

ResizedAxes by_sizes(const Array& x, const Axes& axes, const Array& given, std::string_view policy) {
  const Dims lengths = x.emitter().read_integers(resize_list(given, axes), SizeKind::count);
  ResizedAxes targets;
  for (size_t i = 0; i < axes.size(); ++i) {
    targets.push_back({axes[i], lengths[i], ratio_of(lengths[i], x.dim(axes[i]))});
  }
  if (policy == "stretch" || targets.empty()) return targets;
  Ratio common = *targets[0].exact_scale;
  for (const ResizedAxis& target : targets) {
    const auto& [top, bottom] = *target.exact_scale;
    const Expr excess = top * common.denominator - common.numerator * bottom;
    const Expr wins = policy == "not_larger" ? is_less(excess, 0) : is_less(0, excess);
    common = {select(wins, top, common.numerator), select(wins, bottom, common.denominator)};
  }
  for (ResizedAxis& target : targets) {
    target.exact_scale = common;
    target.length = floor_div(x.dim(target.axis) * common.numerator * 2 + common.denominator, common.denominator * 2);
  }
  return targets;
}

bool changes_nothing(const ResizedAxis& target) {
  return target.exact_scale && target.exact_scale->numerator == target.exact_scale->denominator && !target.crop_start;
}

/// 1 if no axis changes its length, and else 0. Empty tensors may count as either.
Expr keeps_shape(const Array& x, const ResizedAxes& targets) {
  Expr keeps = 1;
  for (const ResizedAxis& target : targets) {
    if (const auto& scale = target.exact_scale) {
      const auto& [top, bottom] = *scale;
      const bool is_rounded_down = target.length == floor_div(x.dim(target.axis) * top, bottom);
      if (proves_at_most(bottom * 2, top) || (is_rounded_down && proves_less(top, bottom))) return 0;
    }
    keeps = min(keeps, is_equal(target.length, x.dim(target.axis)));
  }
  return keeps;
}

/// `x` itself if the scales are so near 1 that the shape is unchanged, and otherwise `resized`.
Array unless_shape_stays(const Array& x, const ResizedAxes& targets, const Array& resized) {
  const Expr keeps = keeps_shape(x, targets);
  if (keeps.is_constant()) return keeps == 1 ? x : resized;
  Emitter& emitter = x.emitter();
  Array copy = x;
  for (const ResizedAxis& target : targets) {
    if (!changes_nothing(target)) copy = take_clamped(copy, emitter.arange(target.length), target.axis);
  }
  return where(cast(emitter.iota({}, keeps), DataType::boolean), copy, resized);
}

Array resize(const Array& x, const ResizedAxes& targets, const ResizeMethod& method) {
  const bool filters = method.mode != "nearest";
  Array y = !filters ? x : is_float(x.type()) ? promoted(x) : cast(x, DataType::float32);
  for (const ResizedAxis& target : targets) {
    if (changes_nothing(target)) continue;
    const Array resized = resize_axis(y, target, method);
    // With antialiasing, PyTorch and ONNX Runtime skip each axis whose length stays.
    y = filters && method.antialias && !target.crop_start ? unless_shape_stays(y, {target}, resized) : resized;
  }
  if (filters && !is_float(x.type())) y = clamp(apply(Function::round, y), lowest_of(x.type()), highest_of(x.type()));
  return cast(y, x.type());
}

Array crop_and_resize(NodeContext& node, ResizedAxes targets, const ResizeMethod& method) {
  const Array x = node.input(0);
  const int64_t count = std::ssize(targets);
  const Array region = cast(conformed(node.input(1), {2 * count}, "it needs two bounds an axis"), DataType::float64);
  for (int64_t i = 0; i < count; ++i) {
    targets[i].crop_start = pick(region, 0, i);
    targets[i].crop_end = pick(region, 0, count + i);
  }
  Array y = resize(x, targets, method);
  for (const ResizedAxis& target : targets) {
    const Array outside = placed_at(is_extrapolated(target, x.dim(target.axis)), target.axis, x.rank());
    y = where(outside, node.real("extrapolation_value", 0), y);
  }
  return y;
}

/// Upsample, and Resize in opset 10.
Outputs import_upsample(NodeContext& node) {
  const Array x = node.input(0);
  const std::vector<float> listed = node.reals("scales", std::vector<float>());
  const Array scales =
      listed.empty() ? node.input(1) : node.emitter().constant(Tensor::from({std::ssize(listed)}, listed));
  const ResizedAxes targets = by_scales(x, axis_range(0, x.rank()), scales);
  if (node.choice("mode", {"nearest", "linear", "bilinear"}) != "nearest") {
    return unless_shape_stays(x, targets, resize(x, targets, {"linear", "asymmetric"}));
  }
  Array y = x;
  for (const ResizedAxis& target : targets) {
    const bool shrinks =
        target.exact_scale && proves_less(target.exact_scale->numerator, target.exact_scale->denominator);
    y = resize(y, {target}, {"nearest", "asymmetric", shrinks ? "ceil" : "floor"});
  }
  return unless_shape_stays(x, targets, y);
}

Outputs import_resize(NodeContext& node) {
  if (node.opset() < 11) return import_upsample(node);
  const Array x = node.input(0);
  const ResizeMethod method = {
      .mode = node.choice("mode", {"nearest", "linear", "cubic"}),
      .transformation = node.choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .nearest_mode = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .antialias = node.flag("antialias"),
      .exclude_outside = node.flag("exclude_outside"),
      .cubic_a = node.real("cubic_coeff_a", -0.75F)};
  const Axes axes = node.has("axes") ? normalize_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const std::string_view policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_sizes = node.has_input(3) && node.input(3).count() != 0;
  const ResizedAxes targets = has_sizes ? by_sizes(x, axes, node.input(3), policy) : by_scales(x, axes, node.input(2));
  if (method.transformation == "tf_crop_and_resize") return crop_and_resize(node, targets, method);
  const Array y = resize(x, targets, method);
  // With explicit sizes and "stretch", an unchanged shape already means a scale of 1.
  return has_sizes && policy == "stretch" ? y : unless_shape_stays(x, targets, y);
}

}  // namespace

Family resize_operators() {
  static constexpr Operator table[] = {
      {"Resize", 10, import_resize,
       "A constant scale is read as the simplest fraction that rounds to it. As in PyTorch and ONNX Runtime, "
       "`align_corners` spans the output's whole length, and a Resize that keeps the shape copies, unless it crops."},
      {"Upsample", 7, import_upsample, "", 9},
  };
  return {"Resizing", table};
}

}  // namespace ingot::frontend
