#pragma once

// Host twins of the instructions in kernels/wgmma.cuh, after the PTX manual. Products are done at once, and the lanes
// of a warp leave a wait together.

namespace shim {

/// Where the element at `across` lies in one row of the tile behind a descriptor.
template <typename T>
const T* described_element(u64 descriptor, int row, int across) {
  constexpr int spans[] = {0, 128, 64, 32};
  const int span = spans[descriptor >> 62];
  if (span == 0 || across * sizeof(T) >= span) fail("the twin knows only swizzled tiles of one span");
  const u32 start = (descriptor & 0x3fff) * 16 + row / 8 * (descriptor >> 32 & 0x3fff) * 16 + row % 8 * span;
  return reinterpret_cast<const T*>(shared_pointer(swizzle(start + across * sizeof(T), span)));
}

/// The warp's lanes share the reading: each brings its fragment of `a`, and every 32nd column of `b`.
template <typename T, bool by_rows, typename Sum, int count>
__attribute__((no_sanitize("address", "alignment", "bounds"))) void multiply_fragment(Sum (&sums)[count],
                                                                                      const Fragment& a, u64 b,
                                                                                      int adds) {
  constexpr int each = 4 / sizeof(T), depth = 8 * each;
  struct Share {
    Sum a[4][each], b[(count * 2 + 31) / 32][depth];
  } mine;
  for (int i = 0; i < 4 * each; ++i) mine.a[i / each][i % each] = term_in<T, Sum>(a.lanes[i / each], i % each);
  for (int column = lane(); column < count * 2; column += 32) {
    for (int k = 0; k < depth; ++k) {
      mine.b[column / 32][k] =
          widen(by_rows ? *described_element<RightOf<T>>(b, k, column) : *described_element<RightOf<T>>(b, column, k));
    }
  }
  const Share* lanes = exchange<32>(mine);

  for (int i = 0; i < count; ++i) {
    const int column = i / 4 * 8 + lane() % 4 * 2 + i % 2;
    const Share* row = lanes + lane() / 4 * 4;
    const Sum* right = lanes[column % 32].b[column / 32];
    Sum sum = adds ? sums[i] : 0;
    for (int k = 0; k < depth; ++k) sum += row[k / each % 4].a[k / each / 4 * 2 + i % 4 / 2][k % each] * right[k];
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

template <typename T, typename Sum, int count>
void wgmma(Sum (&sums)[count], u64 a, u64 b, int adds) {
  const int row = threadIdx.x % 128 / 32 * 16 + shim::lane() / 4, word = shim::lane() % 4;
  Fragment fragment;
  for (int i = 0; i < 4; ++i) fragment[i] = *shim::described_element<u32>(a, row + i % 2 * 8, word + i / 2 * 4);
  shim::multiply_fragment<T, false>(sums, fragment, b, adds);
}
