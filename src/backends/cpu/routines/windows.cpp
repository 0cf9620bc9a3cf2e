#include "backends/cpu/routines/windows.h"

#include <algorithm>

#include "base/shape.h"

namespace ingot::cpu {

Windows::Windows(const Step& step, const Sizes& sizes) {
  if (std::holds_alternative<op::Conv>(step.work)) {
    describe_conv(step, sizes);
    return;
  }
  const View& a = step.inputs[0];
  extents_ = {evaluate(a.shape[1], sizes)};
  strides_ = {evaluate(a.strides[1], sizes)};
  batch_stride_ = evaluate(a.strides[0], sizes);
  tap_length_ = evaluate(a.shape[2], sizes);
}

void Windows::describe_conv(const Step& step, const Sizes& sizes) {
  const auto& conv = std::get<op::Conv>(step.work);
  const Shape x = evaluate(step.inputs[0].shape, sizes);
  const Shape weights = evaluate(step.inputs[1].shape, sizes);
  const Shape window(weights.begin() + 1, weights.end() - 1);
  extents_ = evaluate(step.outputs[0].shape, sizes);
  extents_.pop_back();
  strides_ = evaluate(step.inputs[0].strides, sizes);
  channels_ = x.back();
  tap_length_ = batch_stride_ = weights.back();

  padding_ = {{x[0], strides_[0], 0, x[0]}};
  Shape padded = x;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const int64_t before = evaluate(conv.pads_begin[axis], sizes);
    const int64_t reach = (extents_[axis + 1] - 1) * conv.strides[axis] + (window[axis] - 1) * conv.dilations[axis] + 1;
    padded[axis + 1] = std::max(reach, before + x[axis + 1]);
    padding_.push_back({x[axis + 1], strides_[axis + 1], before, padded[axis + 1]});
  }
  if (padded == x) {
    padding_.clear();
  } else {
    strides_ = dense_strides(padded);
    padded_lines_ = element_count(padded) / (padding_.back().padded_extent * channels_);
  }
  strides_.pop_back();

  taps_.clear();
  Shape tap(window.size());
  do {
    int64_t& offset = taps_.emplace_back();
    for (size_t axis = 0; axis < tap.size(); ++axis) offset += tap[axis] * conv.dilations[axis] * strides_[axis + 1];
  } while (advance(std::span(tap), window));
  for (size_t axis = 0; axis < window.size(); ++axis) strides_[axis + 1] *= conv.strides[axis];
}

std::vector<Segment> Windows::segments() const {
  std::vector<Segment> segments;
  for (const int64_t tap : taps_) {
    if (segments.empty() || segments.back().offset + segments.back().length != tap) segments.push_back({tap, 0});
    segments.back().length += tap_length_;
  }
  return segments;
}

size_t Windows::copy_bytes() const {
  if (padding_.empty()) return 0;
  return byte_count(DataType::float32, {padded_lines_, padding_.back().padded_extent, channels_});
}

void Windows::copy_line(const float* input, int64_t line, float* copy) const {
  const PaddedAxis& last = padding_.back();
  float* to = copy + line * last.padded_extent * channels_;
  float* const end = to + last.padded_extent * channels_;
  for (auto axis = padding_.rbegin() + 1; axis != padding_.rend(); ++axis) {
    const int64_t coordinate = line % axis->padded_extent - axis->before;
    if (coordinate < 0 || coordinate >= axis->extent) return std::fill(to, end, 0.0F);
    input += coordinate * axis->stride;
    line /= axis->padded_extent;
  }
  to = std::fill_n(to, last.before * channels_, 0.0F);
  if (last.stride == channels_) {
    to = std::copy_n(input, last.extent * channels_, to);
  } else {
    for (int64_t pixel = 0; pixel < last.extent; ++pixel) to = std::copy_n(input + pixel * last.stride, channels_, to);
  }
  std::fill(to, end, 0.0F);
}

const float* Windows::source(const void* input, void* copy, int threads) const {
  if (padding_.empty()) return static_cast<const float*>(input);
  share_out(padded_lines_, threads, [&](Share share) {
    for (int64_t line = share.begin; line < share.end; ++line) {
      copy_line(static_cast<const float*>(input), line, static_cast<float*>(copy));
    }
  });
  return static_cast<const float*>(copy);
}

void Windows::locate(const float* source, int64_t batch, int64_t first, std::span<const float*> rows) const {
  for (size_t done = 0; done < rows.size();) {
    int64_t offset = batch * batch_stride_;
    int64_t rest = first + static_cast<int64_t>(done);
    const int64_t run = std::min<int64_t>(rows.size() - done, extents_.back() - rest % extents_.back());
    for (int axis = static_cast<int>(extents_.size()) - 1; axis >= 0; --axis) {
      offset += rest % extents_[axis] * strides_[axis];
      rest /= extents_[axis];
    }
    for (int64_t i = 0; i < run; ++i) rows[done++] = source + offset + i * strides_.back();
  }
}

}  // namespace ingot::cpu
