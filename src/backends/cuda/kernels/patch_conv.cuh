#pragma once

#include "gemm.cuh"
#include "warp_ops.cuh"

// A convolution with few channels, on `mma.sync`. Gathering every tap from memory would cost far more than its
// arithmetic, so a block keeps its filters in shared memory, and reads each patch of the image only once. It goes
// through many patches, fetching one ahead. A warp computes 8 x (2 * row_blocks) pixels, for `tile_n` filters.

template <typename P>
struct PatchConv {
  using T = typename P::Element;
  static constexpr int per_vector = vector_elements<P>;
  static constexpr int threads = P::warps_x * P::warps_y * 32;
  static constexpr int tile_x = P::warps_x * 8, tile_y = P::warps_y * P::row_blocks * 2;
  static constexpr int patch_x = (tile_x - 1) * P::stride_x + (P::window_x - 1) * P::dilation_x + 1;
  static constexpr int patch_y = (tile_y - 1) * P::stride_y + (P::window_y - 1) * P::dilation_y + 1;
  static constexpr int vectors = P::channels / per_vector;  ///< Of 16 bytes each, per pixel.
  static constexpr int pixel_pitch = (vectors | 1) * 16;    ///< Odd, to avoid bank conflicts.
  static constexpr int phase_pixels = (patch_x + P::stride_x - 1) / P::stride_x;
  static constexpr int line_pitch = phase_pixels * P::stride_x * pixel_pitch;
  static constexpr int patch_bytes = patch_y * line_pitch;
  static constexpr int k_steps = (P::k / per_vector + 1) / 2;
  static constexpr int filter_pitch = k_steps * 32 + 16;
  static constexpr int column_groups = P::tile_n / 32;

  struct Corner {
    int image, y, x;
  };

  const P& p;
  const int first_column = blockIdx.y * P::tile_n;
  const int warp = warp_index(), lane = lane_index();
  const int warp_x = warp % P::warps_x * 8, warp_y = warp / P::warps_x * P::row_blocks * 2;
  const u32 filters = shared_address(dynamic_shared());
  const u32 patches = filters + P::tile_n * filter_pitch;

  /// A line's pixels are grouped by x modulo the stride, so that one tap of neighbouring outputs reads adjacent pixels.
  static constexpr INGOT_DEVICE int offset_of(u32 y, u32 x, u32 vector) {
    return y * line_pitch + (x % P::stride_x * phase_pixels + x / P::stride_x) * pixel_pitch + vector * 16;
  }

  /// For the `index`th 16-byte vector along K. Past K the filters are zero, so any finite pixel will do.
  static constexpr INGOT_DEVICE int offset_in_window(int index) {
    const int tap = index < P::k / per_vector ? index / vectors : 0;
    return offset_of(tap / P::window_x * P::dilation_y, tap % P::window_x * P::dilation_x, index % vectors);
  }

  INGOT_DEVICE Corner corner_of(int tile) const {
    tile = in_direction(p.backwards, tile, p.tiles);
    const int across = udiv(p.out_x + tile_x - 1, tile_x), down = udiv(p.out_y + tile_y - 1, tile_y);
    const int line = udiv(tile, across);
    return {udiv(line, down), umod(line, down) * tile_y, umod(tile, across) * tile_x};
  }

  /// Each 32 filters are permuted, so that a lane accumulates eight consecutive output channels.
  INGOT_DEVICE void fetch_filters() const {
    for (u32 index = threadIdx.x; index < P::tile_n * k_steps * 2; index += threads) {
      const int row = index / (k_steps * 2), k = index % (k_steps * 2) * per_vector;
      const int column = first_column + row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
      cp_async(filters + row * filter_pitch + k * int(sizeof(T)), p.b + column * p.b_column + k,
               column < p.n && k < P::k);
    }
  }

  INGOT_DEVICE void fetch_patch(int tile, u32 patch) const {
    const Corner corner = corner_of(tile);
    const T* image = p.a + i64(corner.image) * p.in_y * p.in_x * p.a_row;
#pragma unroll 4
    for (u32 index = threadIdx.x; index < patch_y * patch_x * vectors; index += threads) {
      const int vector = index % vectors, x = index / vectors % patch_x, y = index / vectors / patch_x;
      const int from_x = corner.x * P::stride_x - p.pad_x + x, from_y = corner.y * P::stride_y - p.pad_y + y;
      cp_async(patch + offset_of(y, x, vector), image + (from_y * p.in_x + from_x) * p.a_row + vector * per_vector,
               u32(from_x) < u32(p.in_x) && u32(from_y) < u32(p.in_y));
    }
    cp_async_commit();
  }

  INGOT_DEVICE void multiply(u32 patch, AccumulatorOf<T> (&acc)[P::row_blocks][column_groups * 4][4]) const {
    const u32 window = patch + (warp_y + lane / 8 % 2) * P::stride_y * line_pitch + (warp_x + lane % 8) * pixel_pitch;
#pragma unroll
    for (int k_step = 0; k_step < k_steps; ++k_step) {
      const u32 row = vectors % 2 == 0
                          ? window + lane / 16 * 16 + offset_in_window(k_step * 2)
                          : window + (lane < 16 ? offset_in_window(k_step * 2) : offset_in_window(k_step * 2 + 1));
      Fragment a[P::row_blocks];
#pragma unroll
      for (int m = 0; m < P::row_blocks; ++m) a[m] = ldmatrix(row + m * 2 * P::stride_y * line_pitch);
#pragma unroll
      for (int n = 0; n < column_groups * 4; n += 2) {
        const Fragment b = load_b_k_major(filters + n * 8 * filter_pitch + k_step * 32, filter_pitch);
#pragma unroll
        for (int m = 0; m < P::row_blocks; ++m) {
          mma<T, P::may_round>(acc[m][n], a[m], b[0], b[1]);
          mma<T, P::may_round>(acc[m][n + 1], a[m], b[2], b[3]);
        }
      }
    }
  }

  INGOT_DEVICE void convolve(const Corner& corner, u32 patch) const {
    const int x = corner.x + warp_x + lane / 4, y = corner.y + warp_y;
    const auto is_inside = [&](int line, int n) {
      return x < p.out_x && y + line < p.out_y && first_column + n * 32 + lane % 4 * 8 < p.n;
    };
    OutputVector<P, 8> results[P::row_blocks * 2][column_groups];
#pragma unroll
    for (int i = 0; i < P::row_blocks * 2 * column_groups; ++i) {
      const int line = i / column_groups, n = i % column_groups;
      OutputVector<P, 8>& output = results[line][n];
      output = {0, (corner.image * p.out_y + y + line) * p.out_x + x, first_column + n * 32 + lane % 4 * 8};
      if (line == 0 && output.column < p.n) output.read_column_params(p);
      output.column_params = results[0][n].column_params;
      if (is_inside(line, n)) output.read_residual(p);
    }

    AccumulatorOf<T> acc[P::row_blocks][column_groups * 4][4] = {};
    multiply(patch, acc);

#pragma unroll
    for (int i = 0; i < P::row_blocks * 2 * column_groups; ++i) {
      const int line = i / column_groups, n = i % column_groups;
      Vector<float, 8> eight;
#pragma unroll
      for (int j = 0; j < 8; ++j) eight[j] = acc[line / 2][n * 4 + j / 2][line % 2 * 2 + j % 2];
      if (is_inside(line, n)) results[line][n].write(p, eight);
    }
  }

  INGOT_DEVICE void run() const {
    release_next_kernel();
    if constexpr (P::b_is_constant) fetch_filters();
    await_previous_kernel();
    if constexpr (!P::b_is_constant) fetch_filters();
    fetch_patch(blockIdx.x, patches);
#pragma unroll 1
    for (int tile = blockIdx.x, stage = 0; tile < p.tiles; tile += gridDim.x, stage = patch_bytes - stage) {
      cp_async_wait<0>();
      __syncthreads();
      if (tile + gridDim.x < p.tiles) fetch_patch(tile + gridDim.x, patches + patch_bytes - stage);
      convolve(corner_of(tile), patches + stage);
    }
  }
};

template <typename P>
INGOT_DEVICE void patch_conv(const P& p) {
  PatchConv<P>{p}.run();
}
