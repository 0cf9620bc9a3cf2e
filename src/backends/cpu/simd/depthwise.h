#pragma once

#include <span>

#include "backends/cpu/simd/loops.h"

// The inner loops of convolutions whose groups are so small that one vector holds several: depthwise ones above all.

namespace ingot::cpu {

/// The outputs whose accumulators are held in registers at once.
constexpr int depthwise_tile = 7;

/// A run of outputs along the last axis of space.
struct DepthwiseRun {
  DataType type = DataType::float32;  ///< Of the input: float32 or bfloat16.
  /// For each row of the window, the input line that it lies on, or null in the padding.
  std::span<const void* const> lines;
  int64_t line_length = 0;
  int64_t pixel_stride = 0;

  int64_t taps = 0;  ///< In each row of the window.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t channels = 0;
  int group_size = 1;  ///< The inputs of a group, and its outputs. It divides the lanes.
  /// [row of the window][tap][input within the group][channel], with the channels padded to whole vectors.
  const float* weights = nullptr;

  int64_t start = 0;  ///< Where the first output's window begins on the lines. It may be in the padding.
  int64_t count = 0;
  Rows<float> sums = {};  ///< With room for whole tiles and whole vectors.
};

struct DepthwiseLoops {
  int lanes;
  void (*convolve)(const DepthwiseRun& run);
};

const DepthwiseLoops& depthwise_loops();

}  // namespace ingot::cpu
