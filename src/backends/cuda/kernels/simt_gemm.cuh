#pragma once

#include "generated.cuh"
#include "multistage_gemm.cuh"

// A GEMM without tensor cores, for any type on any GPU: FMA for floats, and `dp4a` for INT8.

/// Adds the dot product of two words of A and B.
template <typename T>
INGOT_DEVICE void add_products(AccumulatorOf<T>& sum, u32 a, u32 b) {
#if __CUDA_ARCH__ >= 610
  if constexpr (is_same<T, i8>) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else if constexpr (is_same<T, u8>) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else
#endif
  {
    const Vector<u32, 1> left = {a}, right = {b};
    using ElementB = Choose<is_same<T, u8>, i8, T>;
#pragma unroll
    for (int i = 0; i < int(4 / sizeof(T)); ++i) {
      if constexpr (sizeof(T) == 4) {
        sum += bit_cast<T>(a) * bit_cast<T>(b);
      } else {
        sum += widen(element_of<T>(left, i)) * widen(element_of<ElementB>(right, i));
      }
    }
  }
}

template <typename P>
struct SimtWarp : WarpTile<P> {
  using Base = WarpTile<P>;

  // Shared memory serves 16-byte loads twice as fast if lanes that differ in bit 0, or in bit 1, read the same address.
  static INGOT_DEVICE int y() { return lane_index() % 2 + lane_index() / 8 * 2; }
  static INGOT_DEVICE int x() { return lane_index() / 2 % 4; }

  INGOT_DEVICE void multiply(u32 a_tile, u32 b_tile) {
    constexpr int rows = Base::row_blocks * 2, columns = Base::column_blocks * 2, pitch = Base::a_pitch;
    const u8* a_rows = shared_at<u8>(a_tile) + y() * pitch;
    const u8* b_columns = shared_at<u8>(b_tile) + x() * 2 * pitch;
    // The register file gives an FMA two operands a cycle, so the third must repeat the one before. The compiler keeps
    // to this serpentine order best in a short body.
#pragma unroll 1
    for (int k_byte = 0; k_byte < Base::k_bytes; k_byte += 16) {
      Fragment a[rows], b[columns];
      EACH(j, columns) b[j] = *reinterpret_cast<const Fragment*>(b_columns + (j / 2 * 8 + j % 2) * pitch + k_byte);
      EACH(i, rows) a[i] = *reinterpret_cast<const Fragment*>(a_rows + i * 8 * pitch + k_byte);
      EACH(word, 4) EACH(i, rows) EACH(turn, columns) {
        const int j = i % 2 == 0 ? turn : columns - 1 - turn;
        add_products<typename P::Element>(this->acc[i / 2][j / 2][i % 2 * 2 + j % 2], a[i][word], b[j][word]);
      }
    }
  }
};

template <typename P>
INGOT_DEVICE void simt_gemm(const P& p) {
  MultistageGemm<P, SimtWarp<P>>{p}.run();
}
