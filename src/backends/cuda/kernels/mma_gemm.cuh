#pragma once

#include "multistage_gemm.cuh"

// A GEMM on `mma.sync`, from sm_75 on.

template <typename P>
struct MmaWarp : WarpTile<P> {
  using Base = WarpTile<P>;
  using T = typename P::Element;

  static INGOT_DEVICE int y() { return lane_index() / 4; }
  static INGOT_DEVICE int x() { return lane_index() % 4; }

  INGOT_DEVICE void multiply(u32 a_tile, u32 b_tile) {
    constexpr int a_pitch = Base::a_pitch, b_pitch = Base::b_pitch;
#pragma unroll
    for (int k_byte = 0; k_byte < Base::k_bytes; k_byte += 32) {
      Fragment a[Base::row_blocks];
#pragma unroll
      for (int m = 0; m < Base::row_blocks; ++m) a[m] = load_a_fragment(a_tile + m * 16 * a_pitch + k_byte, a_pitch);
#pragma unroll
      for (int n = 0; n < Base::column_blocks; n += 2) {
        const Fragment b = P::b_stays_n_major ? load_b_n_major(b_tile + k_byte / 2 * b_pitch + n * 16, b_pitch)
                                              : load_b_k_major(b_tile + n * 8 * b_pitch + k_byte, b_pitch);
#pragma unroll
        for (int m = 0; m < Base::row_blocks; ++m) {
          mma<T, P::may_round>(this->acc[m][n], a[m], b[0], b[1]);
          mma<T, P::may_round>(this->acc[m][n + 1], a[m], b[2], b[3]);
        }
      }
    }
  }
};

template <typename P>
INGOT_DEVICE void mma_gemm(const P& p) {
  MultistageGemm<P, MmaWarp<P>>{p}.run();
}
