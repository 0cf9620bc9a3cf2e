#pragma once

#include <optional>
#include <vector>

#include "base/shape.h"

// Winograd's method gives each output of a patch some of the rounding of the whole patch, and any NaN or infinity in
// it. That is harmless only if each output's own window is about as large as the rest.

namespace ingot::cpu {

class WinogradRangeCheck {
 public:
  /// For weights [O, 3, 3, C]. Unset if one is not finite, or if a filter ignores a whole tap, or a channel that
  /// another reads: the size of a window then says nothing of that filter's terms.
  static std::optional<WinogradRangeCheck> for_weights(const float* weights, const Shape& shape);

  /// Whether the patch's first `rows` by `columns` outputs may be computed by the method. `pixels` holds the address
  /// of each of its pixels.
  bool passes(int side, const float* const* pixels, int64_t rows, int64_t columns) const;

 private:
  /// How much the filters make of each input channel, so that a channel in large units does not hide the others.
  std::vector<float> gains_;
};

}  // namespace ingot::cpu
