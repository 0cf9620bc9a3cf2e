// Layers that only move elements.

#include <algorithm>

#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

/// A Permutation has 8 entries, of which only the tensor's rank count.
Name permuted(Writer& w, const Name& x, const char* key) {
  const Shape& given = w.layer().shape(key);
  if (given.empty()) return x;
  Shape order = axes_from(0, w.rank(x));
  for (int64_t at = 0; at < std::ssize(given) && at + w.batch_axes() < std::ssize(order); ++at) {
    order[at + w.batch_axes()] = given[at] + w.batch_axes();
  }
  if (!std::ranges::is_permutation(order, axes_from(0, w.rank(x)))) {
    refuse(fmt::format("its {} is no order of {} axes", key, w.rank(x) - w.batch_axes()), "name each axis once");
  }
  return w.transposed(x, order);
}

struct SliceSpec {
  Name start, size, stride;
  Shape axes;
};

SliceSpec slice_spec(Writer& w, const Name& x) {
  const Layer& layer = w.layer();
  const auto vector = [&](size_t input, const char* key) {
    return layer.has_input(input) ? w.vector_input(input) : w.integers(layer.shape(key));
  };
  SliceSpec spec = {vector(1, "start"), vector(2, "shape"), vector(3, "stride"), axes_from(w.batch_axes(), w.rank(x))};
  if (layer.has_input(5) || !layer.shape("axes").empty()) {
    const std::optional<Shape> axes = w.known(vector(5, "axes"));
    if (!axes) refuse("its axes are not constant", "give them as a constant");
    spec.axes = *axes;
    for (int64_t& axis : spec.axes) axis = w.axis(axis, x);
  }
  for (const Name& each : {spec.start, spec.size, spec.stride}) {
    if (w.size(each, 0) == std::ssize(spec.axes)) continue;
    refuse(fmt::format("it has {} numbers for {} axes", w.size(each, 0), spec.axes.size()),
           "give a start, a size and a stride for each");
  }
  return spec;
}

/// ONNX clamps a slice to the tensor, so a reshape to the size that was asked for checks the bounds.
Name slice_within_bounds(Writer& w, const Name& x, const SliceSpec& spec, const Shape& strides) {
  const auto known_start = w.known(spec.start), known_size = w.known(spec.size);
  for (size_t at = 0; known_start && at < strides.size(); ++at) {
    const int64_t first = (*known_start)[at], count = known_size ? (*known_size)[at] : 1;
    const int64_t last = first + (count - 1) * strides[at];
    const int64_t limit = w.type(x).shape[spec.axes[at]].constant().value_or(INT64_MAX);
    if (count == 0 || (count > 0 && std::min(first, last) >= 0 && std::max(first, last) < limit)) continue;
    refuse(fmt::format("it takes {} to {} of axis {} of {}", first, last, spec.axes[at] - w.batch_axes(),
                       to_string(w.type(x))),
           "stay inside the tensor, or set another mode");
  }
  Name ends = w("Add", {spec.start, w("Mul", {spec.size, w.integers(strides)})});
  if (std::ranges::min(strides) < 0) {
    ends = w("Where", {w("Less", {ends, w.integers({0})}), w.integers({INT64_MIN}), ends});
  }
  const Name y = w("Slice", {x, spec.start, ends, w.integers(spec.axes), w.integers(strides)});
  Names sizes;
  for (int64_t axis = 0; axis < w.rank(x); ++axis) {
    const int64_t at = std::ranges::find(spec.axes, axis) - spec.axes.begin();
    sizes.push_back(at < std::ssize(spec.axes) ? w("Gather", {spec.size, w.integers({at})})
                                               : w.sizes(x, axis, axis + 1));
  }
  return w("Reshape", {y, w("Concat", sizes, {{"axis", number(0)}})}, {{"allowzero", number(1)}});
}

Name sample_axis(Writer& w, const Name& x, const SliceSpec& spec, int64_t at) {
  using enum nv::SampleMode;
  const int64_t axis = spec.axes[at];
  const auto own = [&](const Name& vector) { return w("Gather", {vector, w.integers({at})}); };
  const Name wanted = w("Add", {w("Mul", {count_up_to(w, own(spec.size)), own(spec.stride)}), own(spec.start)});
  const Name zero = w.integers({0}), one = w.integers({1});
  const Name length = w.sizes(x, axis, axis + 1), last = w("Sub", {length, one});
  const auto mode = w.layer().choice<nv::SampleMode>("mode");
  Name index = wanted;
  if (mode == kWRAP) index = w("Mod", {wanted, length});
  if (mode == kCLAMP || mode == kFILL) index = w("Min", {w("Max", {wanted, zero}), last});
  if (mode == kREFLECT) {
    const Name period = w("Max", {w("Add", {last, last}), one});
    index = w("Mod", {w("Abs", {wanted}), period});
    index = w("Min", {index, w("Sub", {period, index})});
  }
  // Gather would count a negative index from the end, whereas this one is out of range.
  if (mode == kSTRICT_BOUNDS) index = w("Where", {w("Less", {wanted, zero}), length, wanted});
  Name y = w("Gather", {x, index}, {{"axis", axis}});
  if (mode != kFILL) return y;
  Shape along(w.rank(x) - axis, 1);
  along[0] = -1;
  const Name fill = w.layer().has_input(4) ? w.cast(w.input(4), w.element(x)) : w.scalar(0, w.element(x));
  return w("Where", {w.reshaped(w("Equal", {index, wanted}), along), y, fill});
}

}  // namespace

Name write_concatenation(Writer& w) {
  Names parts;
  for (size_t at = 0; at < w.layer().inputs.size(); ++at) parts.push_back(w.with_whole_batch(w.input(at)));
  const int64_t axis =
      w.layer().given.contains("axis") ? w.axis(w.layer().integer("axis"), parts[0]) : w.channel_axis(parts[0]);
  return w("Concat", w.unified(parts), {{"axis", axis}});
}

Name write_padding(Writer& w) {
  const Name x = w.input(0);
  Shape pads = w.layer().shape("pre_padding_nd");
  const auto count = std::ssize(pads);
  if (count != std::ssize(w.layer().shape("post_padding_nd")) || count > w.rank(x) - w.batch_axes()) {
    refuse("its paddings do not fit its input", "give both for the same last axes");
  }
  std::ranges::copy(w.layer().shape("post_padding_nd"), std::back_inserter(pads));
  return w("Pad", {x, w.integers(pads), "", w.integers(axes_from(w.rank(x) - count, w.rank(x)))});
}

Name write_shuffle(Writer& w) {
  const Layer& layer = w.layer();
  Name x = permuted(w, w.input(0), "first_transpose");
  if (layer.has_input(1) || layer.given.contains("reshape_dims")) {
    Name shape = layer.has_input(1) ? w.vector_input(1) : w.integers(layer.shape("reshape_dims"));
    if (w.batch_axes() > 0) shape = w("Concat", {w.integers({0}), shape}, {{"axis", number(0)}});
    x = w("Reshape", {x, shape},
          {{"allowzero", number(w.batch_axes() == 0 && layer.integer("zero_is_placeholder") == 0)}});
  }
  return permuted(w, x, "second_transpose");
}

Name write_slice(Writer& w) {
  Name x = w.input(0);
  const SliceSpec spec = slice_spec(w, x);
  if (spec.axes.empty()) return x;
  if (w.layer().choice<nv::SampleMode>("mode") == nv::SampleMode::kSTRICT_BOUNDS) {
    const std::optional<Shape> strides = w.known(spec.stride);
    if (strides && std::ranges::count(*strides, 0) == 0) return slice_within_bounds(w, x, spec, *strides);
  }
  for (int64_t at = 0; at < std::ssize(spec.axes); ++at) x = sample_axis(w, x, spec, at);
  return x;
}

Name write_reverse_sequence(Writer& w) {
  const Name x = w.input(0);
  Shape order = {w.axis(w.layer().integer("batch_axis"), x), w.axis(w.layer().integer("sequence_axis"), x)};
  if (order[0] == order[1]) refuse("its two axes are the same", "give it two");
  for (const int64_t axis : axes_from(0, w.rank(x))) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  const Name y = w("ReverseSequence", {w.transposed(x, order), w.vector_input(1)},
                   {{"batch_axis", number(0)}, {"time_axis", number(1)}});
  return w.transposed(y, inverse_order(order));
}

}  // namespace ingot::compat
