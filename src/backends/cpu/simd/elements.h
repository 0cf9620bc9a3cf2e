#pragma once

#include "backends/cpu/simd/loops.h"

// Vector loops that move elements of any type, and those on integers and booleans. A boolean is a byte of 0 or 1.

namespace ingot::cpu {

/// Element (line, lane) lies `line * line_step + lane * lane_step` elements from `data`.
template <typename Void>
struct Strides2D {
  Void* data = nullptr;
  int64_t line_step = 0;
  int64_t lane_step = 0;
};

using Source = Strides2D<const void>;
using Target = Strides2D<void>;

/// An element comes from `*bases[line] + offsets[line][lane]`, and is 0 where there is a mask and it is 0.
struct GatherIndices {
  Rows<const int64_t> bases;
  Rows<const int64_t> offsets;
  Rows<const uint8_t> mask;
};

using GatherLoop = void (*)(Target to, const void* in, const GatherIndices& at, int64_t lines, int64_t width);

struct ElementLoops {
  // Each of these three is null where there is no vector form.

  /// Of cheap functions on int32, int64, booleans, and int8 or uint8 as they are stored; and of those that compare or
  /// select float32.
  Loop (*function_loop)(Function function, DataType type);
  /// As a cast converts, among booleans, int32, int64 and float32, and to a few other types.
  Loop (*conversion_loop)(DataType from, DataType to);
  LineReducer (*reducer)(Reduction reduction, DataType type);

  /// Copies, and so also fills, broadcasts and transposes.
  void (*copy)(Target to, Source from, int64_t lines, int64_t width, int element_bytes);
  GatherLoop (*gather_loop)(int element_bytes);
  /// Copies to each line the run of elements from `in[base + starts[line]]` on.
  void (*gather_lines)(Target to, const void* in, int64_t base, const int64_t* starts, int64_t lines, int64_t width,
                       int element_bytes);
  /// `start + stride * i`, which wraps.
  void (*ramp)(uint64_t* out, uint64_t start, uint64_t stride, int64_t count);
  /// As `kernel::Subscript`, for (int64 values, int64 extents, mask or null). Returns whether that is a fault.
  bool (*check_range)(void* out, const void* const* in, int64_t count);
  /// Whether some float32 is finite, and too large for float16.
  bool (*overflows_half)(const float* values, int64_t count);
};

const ElementLoops& element_loops();

}  // namespace ingot::cpu
