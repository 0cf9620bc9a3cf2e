#include "backends/cpu/routines/windows.h"

#include <algorithm>

#include "base/shape.h"

namespace ingot::cpu {

double overlap_of_windows(const Step& step) {
  const auto* conv = std::get_if<op::Conv>(&step.work);
  double overlap = 1;
  for (size_t axis = 0; conv != nullptr && axis < conv->strides.size(); ++axis) {
    const auto window = static_cast<double>(step.inputs[1].shape[axis + 1].constant().value_or(1));
    overlap *= std::max(1.0, window / static_cast<double>(conv->strides[axis]));
  }
  return overlap;
}

Windows::Windows(const Step& step, const Sizes& sizes, const RowBlocks& blocks) {
  if (std::holds_alternative<op::Conv>(step.work)) {
    describe_conv(step, sizes);
    if (!padding_.empty()) size_band(blocks);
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

std::vector<RowSegment> Windows::segments() const {
  std::vector<RowSegment> segments;
  for (const int64_t tap : taps_) {
    if (segments.empty() || segments.back().offset + segments.back().length != tap) segments.push_back({tap, 0});
    segments.back().length += tap_length_;
  }
  return segments;
}

void Windows::size_band(const RowBlocks& blocks) {
  constexpr int64_t cached_elements = 64 << 10;
  int64_t longest = 0;
  for (int64_t block = 0; block < blocks.count(); ++block) {
    longest = std::max(longest, end_of(blocks.first_row(block + 1) - 1) - start_of(blocks.first_row(block)));
  }
  // With room for twice what a block needs, no pixel is copied more than twice.
  const int64_t whole = end_of(blocks.first_row(blocks.count()) - 1);
  band_elements_ = std::min(whole, std::max(2 * longest, round_up(cached_elements, channels_)));
}

int64_t Windows::start_of(int64_t row) const {
  int64_t offset = 0;
  for (int axis = static_cast<int>(extents_.size()) - 1; axis >= 0; --axis) {
    offset += row % extents_[axis] * strides_[axis];
    row /= extents_[axis];
  }
  return offset;
}

template <typename T>
const T* Windows::find_line(const T* input, int64_t padded_line) const {
  for (auto axis = padding_.rbegin() + 1; axis != padding_.rend(); ++axis) {
    const int64_t coordinate = padded_line % axis->padded_extent - axis->before;
    if (coordinate < 0 || coordinate >= axis->extent) return nullptr;
    input += coordinate * axis->stride;
    padded_line /= axis->padded_extent;
  }
  return input;
}

template <typename T>
void Windows::copy_padded(const T* input, int64_t begin, int64_t end, T* to) const {
  const PaddedAxis& last = padding_.back();
  for (int64_t pixel = begin / channels_; pixel < end / channels_;) {
    const T* line = find_line(input, pixel / last.padded_extent);
    const int64_t x = pixel % last.padded_extent - last.before;
    const bool is_inside = line != nullptr && x >= 0 && x < last.extent;
    const int64_t stop = is_inside ? last.extent : x < 0 ? 0 : last.padded_extent - last.before;
    const int64_t count = std::min(stop - x, end / channels_ - pixel);
    if (!is_inside) {
      to = std::fill_n(to, count * channels_, T{});
    } else if (last.stride == channels_) {
      to = std::copy_n(line + x * channels_, count * channels_, to);
    } else {
      for (int64_t i = x; i < x + count; ++i) to = std::copy_n(line + i * last.stride, channels_, to);
    }
    pixel += count;
  }
}

template <typename T>
Windows::Reader<T>::Reader(const Windows& windows, const void* input, T* band, int64_t end_row)
    : windows_(windows), input_(static_cast<const T*>(input)), band_(band), end_row_(end_row) {}

template <typename T>
void Windows::Reader<T>::locate(int64_t batch, int64_t first_row, std::span<const T*> rows) {
  const int64_t count = std::ssize(rows);
  const bool is_padded = !windows_.padding_.empty();
  if (is_padded && (windows_.start_of(first_row) < begin_ || windows_.end_of(first_row + count - 1) > end_)) {
    begin_ = windows_.start_of(first_row);
    end_ = std::min(begin_ + windows_.band_elements_, windows_.end_of(end_row_ - 1));
    windows_.copy_padded(input_, begin_, end_, band_);
  }
  const T* source = (is_padded ? band_ : input_) + batch * windows_.batch_stride_;
  const int64_t line_length = windows_.extents_.back();
  for (int64_t done = 0; done < count;) {
    const T* start = source + (windows_.start_of(first_row + done) - begin_);
    const int64_t run = std::min(count - done, line_length - (first_row + done) % line_length);
    for (int64_t i = 0; i < run; ++i) rows[done++] = start + i * windows_.strides_.back();
  }
}

template class Windows::Reader<float>;
template class Windows::Reader<uint16_t>;
template class Windows::Reader<uint8_t>;

}  // namespace ingot::cpu
