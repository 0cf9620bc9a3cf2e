#pragma once

// Emulates the instructions in kernels/hopper/wgmma.cuh, after the PTX manual. A `wgmma` completes at once, and the
// lanes of a warp leave a wait together.

namespace shim {

/// Where the element at `across` lies in one row of the tile behind a descriptor.
template <typename T>
const T* described_element(u64 descriptor, int row, int across) {
  constexpr int swizzles[] = {0, 128, 64, 32};
  const int swizzle_bytes = swizzles[descriptor >> 62];
  if (swizzle_bytes == 0 || across * sizeof(T) >= swizzle_bytes)
    fail("only tiles that are one swizzle wide are emulated");
  const u32 start = (descriptor & 0x3fff) * 16 + row / 8 * (descriptor >> 32 & 0x3fff) * 16 + row % 8 * swizzle_bytes;
  return reinterpret_cast<const T*>(shared_pointer(swizzle(start + across * sizeof(T), swizzle_bytes)));
}

/// The warp's lanes share the reading: each brings its fragment of `a`, and every 32nd column of `b`.
template <typename T, bool b_is_n_major, typename Accumulator, int count>
__attribute__((no_sanitize("address", "alignment", "bounds"))) void multiply_fragment(Accumulator (&acc)[count],
                                                                                      const Fragment& a, u64 b,
                                                                                      int scale_d) {
  constexpr int per_word = 4 / sizeof(T), mma_k = 8 * per_word;
  struct Share {
    Accumulator a[4][per_word], b[(count * 2 + 31) / 32][mma_k];
  } mine;
  for (int i = 0; i < 4 * per_word; ++i)
    mine.a[i / per_word][i % per_word] = element_in<T, Accumulator>(a.lanes[i / per_word], i % per_word);
  for (int column = lane(); column < count * 2; column += 32) {
    for (int k = 0; k < mma_k; ++k) {
      mine.b[column / 32][k] = widen(b_is_n_major ? *described_element<ElementB<T>>(b, k, column)
                                                  : *described_element<ElementB<T>>(b, column, k));
    }
  }
  const Share* lanes = exchange<32>(mine);

  for (int i = 0; i < count; ++i) {
    const int column = i / 4 * 8 + lane() % 4 * 2 + i % 2;
    const Share* row = lanes + lane() / 4 * 4;
    const Accumulator* right = lanes[column % 32].b[column / 32];
    Accumulator sum = scale_d ? acc[i] : 0;
    for (int k = 0; k < mma_k; ++k)
      sum += row[k / per_word % 4].a[k / per_word / 4 * 2 + i % 4 / 2][k % per_word] * right[k];
    acc[i] = sum;
  }
}

}  // namespace shim

inline void wgmma_fence() {}
inline void wgmma_commit() {}
template <int pending>
void wgmma_wait() {
  __syncwarp();
}
template <typename Registers>
void fence_operand(Registers&) {}

template <typename T, bool b_is_n_major = false, int count>
void wgmma(float (&acc)[count], const Fragment& a, u64 b, int scale_d) {
  shim::multiply_fragment<T, b_is_n_major>(acc, a, b, scale_d);
}

template <typename T, typename Accumulator, int count>
void wgmma(Accumulator (&acc)[count], u64 a, u64 b, int scale_d) {
  const int row = threadIdx.x % 128 / 32 * 16 + shim::lane() / 4, word = shim::lane() % 4;
  Fragment fragment;
  for (int i = 0; i < 4; ++i) fragment[i] = *shim::described_element<u32>(a, row + i % 2 * 8, word + i / 2 * 4);
  shim::multiply_fragment<T, false>(acc, fragment, b, scale_d);
}
