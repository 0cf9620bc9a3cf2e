#pragma once

#include "backends/cpu/queue.h"
#include "backends/cpu/simd/tiles.h"

namespace ingot::cpu {

/// The left operand of a product, as rows that each hold the same segments: a MatMul's rows, or the windows of a Conv
/// that is not transposed. Where windows reach into the padding, they are read from a padded copy of x.
class Windows {
 public:
  Windows(const Step& step, const Sizes& sizes);

  /// The offset of each tap from the start of a window.
  const Shape& taps() const { return taps_; }
  /// The taps with their channels, joined where they adjoin.
  std::vector<Segment> segments() const;

  size_t copy_bytes() const;
  /// Returns what to read the windows from: `input`, or `copy` after filling it.
  const float* source(const void* input, void* copy, int threads) const;
  /// Finds the rows from `first` on, in one matrix of a MatMul's batch or one group of a Conv.
  void locate(const float* source, int64_t batch, int64_t first, std::span<const float*> rows) const;

 private:
  /// One of x's axes before the channels, and its counterpart in the copy.
  struct PaddedAxis {
    int64_t extent = 0;
    int64_t stride = 0;
    int64_t before = 0;
    int64_t padded_extent = 0;
  };

  void describe_conv(const Step& step, const Sizes& sizes);
  void copy_line(const float* input, int64_t line, float* copy) const;

  Shape extents_;
  Shape strides_;
  int64_t batch_stride_ = 0;
  Shape taps_ = {0};
  int64_t tap_length_ = 0;

  std::vector<PaddedAxis> padding_;  ///< Empty where there is no copy.
  int64_t channels_ = 0;
  int64_t padded_lines_ = 0;
};

}  // namespace ingot::cpu
