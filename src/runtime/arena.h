#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ingot {

/// A buffer that is needed from step `first` to step `last`, inclusive.
struct Lifetime {
  int first = 0;
  int last = 0;
  size_t bytes = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;
  size_t bytes = 0;
  size_t peak_live_bytes = 0;  ///< A lower bound for any layout.
};

/// Packs buffers so that those which live at the same time do not overlap. Offsets are multiples of 256 bytes.
ArenaLayout lay_out_arena(std::span<const Lifetime> buffers);

/// Gives each buffer a slot that it has to itself while it lives, and that is at least as large if it is reused.
/// Slots are numbered in order of first use.
std::vector<int> share_slots(std::span<const Lifetime> buffers);

}  // namespace ingot
