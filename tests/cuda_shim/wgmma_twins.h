#pragma once

// Host twins of the instructions in kernels/wgmma.cuh, after the PTX manual. Products are done at once, and the lanes
// of a warp leave a wait together.

namespace shim {

/// The 16 elements of one row of the tile behind a descriptor.
template <typename T>
void read_described_row(u64 descriptor, int row, float* elements) {
  constexpr int spans[] = {0, 128, 64, 32};
  const int span = spans[descriptor >> 62];
  if (span == 0) fail("the twin knows only swizzled tiles");
  const u32 start = (descriptor & 0x3fff) * 16 + row / 8 * (descriptor >> 32 & 0x3fff) * 16 + row % 8 * span;
  for (int k = 0; k < 16; k += 8) {
    const T* piece = reinterpret_cast<const T*>(shared_pointer(swizzle(start + k * 2, span)));
    for (int i = 0; i < 8; ++i) elements[k + i] = widen(piece[i]);
  }
}

}  // namespace shim

inline void begin_products() {}
inline void commit_products() {}
template <int pending>
void await_products() {
  __syncwarp();
}
template <int count>
void pin(float (&)[count]) {}

template <typename T, int count>
__attribute__((no_sanitize("address", "alignment", "bounds"))) void wgmma(float (&sums)[count], u64 a, u64 b,
                                                                          int adds) {
  // The warp's lanes share the reading.
  struct Share {
    float a[16], b[(count * 2 + 31) / 32][16];
  } mine;
  const int lane = shim::lane();
  shim::read_described_row<T>(a, threadIdx.x % 128 / 32 * 16 + lane % 16, mine.a);
  for (int row = lane; row < count * 2; row += 32) shim::read_described_row<T>(b, row, mine.b[row / 32]);
  const Share* lanes = shim::exchange<32>(mine);

  for (int i = 0; i < count; ++i) {
    const int column = i / 4 * 8 + lane % 4 * 2 + i % 2;
    const float* left = lanes[lane / 4 + i % 4 / 2 * 8].a;
    const float* right = lanes[column % 32].b[column / 32];
    float sum = adds ? sums[i] : 0;
    for (int k = 0; k < 16; ++k) sum += left[k] * right[k];
    sums[i] = sum;
  }
}
