#pragma once

// Host twins of the instructions in kernels/wgmma.cuh, after the PTX manual. Products are done at once, and the lanes
// of a warp leave a wait together.

namespace shim {

/// Where the element at `across` lies in one row of the tile behind a descriptor.
template <typename T>
const T* described_element(u64 descriptor, int row, int across) {
  constexpr int spans[] = {0, 128, 64, 32};
  const int span = spans[descriptor >> 62];
  if (span == 0 || across * 2 >= span) fail("the twin knows only swizzled tiles of one span");
  const u32 start = (descriptor & 0x3fff) * 16 + row / 8 * (descriptor >> 32 & 0x3fff) * 16 + row % 8 * span;
  return reinterpret_cast<const T*>(shared_pointer(swizzle(start + across * 2, span)));
}

/// The warp's lanes share the reading: each brings its fragment of `a`, and every 32nd column of `b`.
template <typename T, bool by_rows, int count>
__attribute__((no_sanitize("address", "alignment", "bounds"))) void multiply_fragment(float (&sums)[count],
                                                                                      const Fragment& a, u64 b,
                                                                                      int adds) {
  struct Share {
    float a[4][2], b[(count * 2 + 31) / 32][16];
  } mine;
  for (int i = 0; i < 8; ++i) mine.a[i / 2][i % 2] = widen(T{u16(a.lanes[i / 2] >> i % 2 * 16)});
  for (int column = lane(); column < count * 2; column += 32) {
    for (int k = 0; k < 16; ++k) {
      mine.b[column / 32][k] =
          widen(by_rows ? *described_element<T>(b, k, column) : *described_element<T>(b, column, k));
    }
  }
  const Share* lanes = exchange<32>(mine);

  for (int i = 0; i < count; ++i) {
    const int column = i / 4 * 8 + lane() % 4 * 2 + i % 2;
    const Share* row = lanes + lane() / 4 * 4;
    const float* right = lanes[column % 32].b[column / 32];
    float sum = adds ? sums[i] : 0;
    for (int k = 0; k < 16; ++k) sum += row[k % 8 / 2].a[k / 8 * 2 + i % 4 / 2][k % 2] * right[k];
    sums[i] = sum;
  }
}

}  // namespace shim

inline void begin_products() {}
inline void commit_products() {}
template <int pending>
void await_products() {
  __syncwarp();
}
template <typename Registers>
void pin(Registers&) {}

template <typename T, bool by_rows = false, int count>
void wgmma(float (&sums)[count], const Fragment& a, u64 b, int adds) {
  shim::multiply_fragment<T, by_rows>(sums, a, b, adds);
}

template <typename T, int count>
void wgmma(float (&sums)[count], u64 a, u64 b, int adds) {
  const int row = threadIdx.x % 128 / 32 * 16 + shim::lane() / 4, k = shim::lane() % 4 * 2;
  Fragment fragment;
  for (int i = 0; i < 4; ++i) memcpy(&fragment[i], shim::described_element<T>(a, row + i % 2 * 8, k + i / 2 * 8), 4);
  shim::multiply_fragment<T, false>(sums, fragment, b, adds);
}
