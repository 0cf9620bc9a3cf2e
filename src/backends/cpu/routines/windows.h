#pragma once

#include "backends/cpu/routines/panels.h"
#include "plan/plan.h"

namespace ingot::cpu {

/// About how many windows read each element of x; 1 for a MatMul.
double overlap_of_windows(const Step& step);

/// The left operand of a GEMM, as rows that each hold the same segments: a MatMul's rows, or the windows of a Conv
/// that is not transposed.
///
/// Where windows reach into the padding, a thread reads them from a padded copy of its own. That holds only a band of
/// the pixels, which moves on with the rows, so it stays in the cache however large x is.
class Windows {
 public:
  /// The rows will be asked for in these blocks.
  Windows(const Step& step, const Sizes& sizes, const RowBlocks& blocks);

  /// The offset of each tap from the start of a window.
  const Shape& taps() const { return taps_; }
  /// The taps with their channels, joined where they adjoin.
  std::vector<RowSegment> segments() const;
  /// The memory that each Reader needs; none if x is read in place.
  int64_t band_elements() const { return band_elements_; }

  /// One thread's access, for rows before `end_row`.
  template <typename T>
  class Reader {
   public:
    Reader(const Windows& windows, const void* input, T* band, int64_t end_row);

    /// Finds a block's rows in one matrix of a MatMul's batch, or one group of a Conv. Blocks come mostly in
    /// order, and each invalidates the previous one's addresses.
    void locate(int64_t batch, int64_t first_row, std::span<const T*> rows);

   private:
    const Windows& windows_;
    const T* input_;
    T* band_;
    int64_t end_row_;
    // What the band holds, as offsets in the padded x.
    int64_t begin_ = 0;
    int64_t end_ = 0;
  };

 private:
  /// One of x's axes before the channels.
  struct PaddedAxis {
    int64_t extent = 0;
    int64_t stride = 0;
    int64_t before = 0;
    int64_t padded_extent = 0;
  };

  void describe_conv(const Step& step, const Sizes& sizes);
  void size_band(const RowBlocks& blocks);
  int64_t start_of(int64_t row) const;
  int64_t end_of(int64_t row) const { return start_of(row) + taps_.back() + channels_; }
  /// x's pixels along the last axis of space, or null for a line of padding.
  template <typename T>
  const T* find_line(const T* input, int64_t padded_line) const;
  template <typename T>
  void copy_padded(const T* input, int64_t begin, int64_t end, T* to) const;

  Shape extents_;
  Shape strides_;
  int64_t batch_stride_ = 0;
  Shape taps_ = {0};
  int64_t tap_length_ = 0;

  std::vector<PaddedAxis> padding_;  ///< Empty where x is read in place.
  int64_t channels_ = 0;
  int64_t band_elements_ = 0;
};

}  // namespace ingot::cpu
