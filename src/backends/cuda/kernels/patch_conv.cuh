#pragma once

#include "product.cuh"
#include "warp_ops.cuh"

// A convolution with few channels, on `mma.sync`. Gathering every tap from memory would cost far more than its
// arithmetic, so a block keeps its filters in shared memory, and reads each patch of the image only once. It goes
// through many patches, fetching one ahead. A warp computes 8 x (2 * row_blocks) pixels, for `tile_columns` filters.

template <typename P>
struct PatchConv {
  using T = typename P::Element;
  static constexpr int each = piece_elements<P>;
  static constexpr int threads = P::warps_x * P::warps_y * 32;
  static constexpr int tile_x = P::warps_x * 8, tile_y = P::warps_y * P::row_blocks * 2;
  static constexpr int patch_x = (tile_x - 1) * P::stride_x + (P::window_x - 1) * P::dilation_x + 1;
  static constexpr int patch_y = (tile_y - 1) * P::stride_y + (P::window_y - 1) * P::dilation_y + 1;
  static constexpr int pieces = P::channels / each;      ///< Of 16 bytes, in a pixel.
  static constexpr int pixel_pitch = (pieces | 1) * 16;  ///< Odd, so that eight pixels cover the banks.
  static constexpr int phase_pixels = (patch_x + P::stride_x - 1) / P::stride_x;
  static constexpr int line_pitch = phase_pixels * P::stride_x * pixel_pitch;
  static constexpr int patch_bytes = patch_y * line_pitch;
  static constexpr int steps = (P::depth / each + 1) / 2;
  static constexpr int filter_pitch = steps * 32 + 16;
  static constexpr int column_groups = P::tile_columns / 32;

  struct Corner {
    int image, y, x;
  };

  const P& p;
  const int first_column = blockIdx.y * P::tile_columns;
  const int warp = warp_index(), lane = lane_index();
  const int warp_x = warp % P::warps_x * 8, warp_y = warp / P::warps_x * P::row_blocks * 2;
  const u32 filters = shared_address(dynamic_shared());
  const u32 patches = filters + P::tile_columns * filter_pitch;

  /// A line is sorted by x modulo the stride, so that one tap of neighbouring outputs reads neighbouring places.
  static constexpr INGOT_DEVICE int place_of(u32 y, u32 x, u32 piece) {
    return y * line_pitch + (x % P::stride_x * phase_pixels + x / P::stride_x) * pixel_pitch + piece * 16;
  }

  /// For the `index`th piece of the depth. Past its end the filters are zero, and any finite pixel will do.
  static constexpr INGOT_DEVICE int place_in_window(int index) {
    const int tap = index < P::depth / each ? index / pieces : 0;
    return place_of(tap / P::window_x * P::dilation_y, tap % P::window_x * P::dilation_x, index % pieces);
  }

  INGOT_DEVICE Corner corner_of(int tile) const {
    const int across = udiv(p.out_x + tile_x - 1, tile_x), down = udiv(p.out_y + tile_y - 1, tile_y);
    const int line = udiv(tile, across);
    return {udiv(line, down), umod(line, down) * tile_y, umod(tile, across) * tile_x};
  }

  /// Within each 32 the filters are shuffled, so that a lane ends up with the sums of eight consecutive ones.
  INGOT_DEVICE void fetch_filters() const {
    for (u32 index = threadIdx.x; index < P::tile_columns * steps * 2; index += threads) {
      const int row = index / (steps * 2), k = index % (steps * 2) * each;
      const int column = first_column + row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
      copy_async(filters + row * filter_pitch + k * int(sizeof(T)), p.b + column * p.b_column + k,
                 column < p.columns && k < P::depth);
    }
  }

  INGOT_DEVICE void fetch_patch(int tile, u32 patch) const {
    const Corner corner = corner_of(tile);
    const T* image = p.a + i64(corner.image) * p.in_y * p.in_x * p.a_row;
#pragma unroll 4
    for (u32 index = threadIdx.x; index < patch_y * patch_x * pieces; index += threads) {
      const int piece = index % pieces, x = index / pieces % patch_x, y = index / pieces / patch_x;
      const int from_x = corner.x * P::stride_x - p.pad_x + x, from_y = corner.y * P::stride_y - p.pad_y + y;
      copy_async(patch + place_of(y, x, piece), image + (from_y * p.in_x + from_x) * p.a_row + piece * each,
                 u32(from_x) < u32(p.in_x) && u32(from_y) < u32(p.in_y));
    }
    commit_copies();
  }

  INGOT_DEVICE void multiply(u32 patch, SumOf<T> (&sums)[P::row_blocks][column_groups * 4][4]) const {
    const u32 window = patch + (warp_y + lane / 8 % 2) * P::stride_y * line_pitch + (warp_x + lane % 8) * pixel_pitch;
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const u32 row = pieces % 2 == 0
                          ? window + lane / 16 * 16 + place_in_window(step * 2)
                          : window + (lane < 16 ? place_in_window(step * 2) : place_in_window(step * 2 + 1));
      Fragment a[P::row_blocks];
#pragma unroll
      for (int m = 0; m < P::row_blocks; ++m) a[m] = load_fragment(row + m * 2 * P::stride_y * line_pitch);
#pragma unroll
      for (int n = 0; n < column_groups * 4; n += 2) {
        const Fragment b = load_right_by_columns(filters + n * 8 * filter_pitch + step * 32, filter_pitch);
#pragma unroll
        for (int m = 0; m < P::row_blocks; ++m) {
          mma<T>(sums[m][n], a[m], b[0], b[1]);
          mma<T>(sums[m][n + 1], a[m], b[2], b[3]);
        }
      }
    }
  }

  INGOT_DEVICE void convolve(const Corner& corner, u32 patch) const {
    const int x = corner.x + warp_x + lane / 4, y = corner.y + warp_y;
    const auto is_inside = [&](int line, int n) {
      return x < p.out_x && y + line < p.out_y && first_column + n * 32 + lane % 4 * 8 < p.columns;
    };
    ResultPiece<P, 8> results[P::row_blocks * 2][column_groups];
#pragma unroll
    for (int i = 0; i < P::row_blocks * 2 * column_groups; ++i) {
      const int line = i / column_groups, n = i % column_groups;
      ResultPiece<P, 8>& piece = results[line][n];
      piece = {0, (corner.image * p.out_y + y + line) * p.out_x + x, first_column + n * 32 + lane % 4 * 8};
      if (line == 0 && piece.column < p.columns) piece.read_terms(p);
      piece.terms = results[0][n].terms;
      if (is_inside(line, n)) piece.read_residual(p);
    }

    SumOf<T> sums[P::row_blocks][column_groups * 4][4] = {};
    multiply(patch, sums);

#pragma unroll
    for (int i = 0; i < P::row_blocks * 2 * column_groups; ++i) {
      const int line = i / column_groups, n = i % column_groups;
      Vector<float, 8> eight;
#pragma unroll
      for (int j = 0; j < 8; ++j) eight[j] = sums[line / 2][n * 4 + j / 2][line % 2 * 2 + j % 2];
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
      await_copies<0>();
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
