#pragma once

#include "gemm.cuh"

// A depthwise convolution over one or two axes; the GEMM's N is the channels. A thread computes `vector` channels of
// `run` pixels along x, and a block has `across` threads on neighbouring channels.

template <typename P>
INGOT_DEVICE void depthwise_conv(const P& p) {
  constexpr int vector = P::vector, block_channels = P::across * vector, taps = P::window_y * P::window_x;
  constexpr int input_span = (P::run - 1) * P::stride_x + (P::window_x - 1) * P::dilation_x + 1;
  constexpr int column_tiles = (P::n + block_channels - 1) / block_channels;
  const int block = in_direction(p.backwards, int(blockIdx.x), gridDim.x);
  const int first_channel = block % column_tiles * block_channels;

  release_next_kernel();
  if constexpr (!P::b_is_constant) await_previous_kernel();
  float* filters = dynamic_shared<float>();  // [taps][block_channels]
  for (int i = threadIdx.x; i < least(block_channels, P::n - first_channel) * taps; i += blockDim.x) {
    filters[i % taps * block_channels + i / taps] = widen(p.b[first_channel * taps + i]);
  }
  __syncthreads();
  if constexpr (P::b_is_constant) await_previous_kernel();

  const int lane_channel = threadIdx.x % P::across * vector, channel = first_channel + lane_channel;
  const int runs = udiv(p.out_x + P::run - 1, P::run);
  const int index = block / column_tiles * (blockDim.x / P::across) + threadIdx.x / P::across;
  const int line = udiv(index, runs), x = umod(index, runs) * P::run, y = umod(line, p.out_y);
  if (channel >= P::n || line * p.out_x >= p.m) return;
  const auto* image = p.a + i64(udiv(line, p.out_y)) * p.in_y * p.in_x * p.a_row + channel;

  Vector<float, vector> acc[P::run] = {};
#pragma unroll(P::window_y <= 3 ? 3 : 1)
  for (int tap_y = 0; tap_y < P::window_y; ++tap_y) {
    const int from_y = y * P::stride_y - p.pad_y + tap_y * P::dilation_y;
    Words<typename P::Element, vector> pixels[input_span] = {};
#pragma unroll
    for (int i = 0; i < input_span; ++i) {
      const int from_x = x * P::stride_x - p.pad_x + i;
      if (u32(from_y) < u32(p.in_y) && u32(from_x) < u32(p.in_x)) {
        pixels[i] = load_words<vector>(image + (from_y * p.in_x + from_x) * p.a_row);
      }
    }
#pragma unroll
    for (int tap_x = 0; tap_x < P::window_x; ++tap_x) {
      const auto weights = load<vector>(filters + (tap_y * P::window_x + tap_x) * block_channels + lane_channel);
#pragma unroll
      for (int i = 0; i < P::run * vector; ++i) {
        const auto& pixel = pixels[i / vector * P::stride_x + tap_x * P::dilation_x];
        acc[i / vector][i % vector] += widen(element_of<typename P::Element>(pixel, i % vector)) * weights[i % vector];
      }
    }
  }

#pragma unroll
  for (int i = 0; i < P::run; ++i) {
    if (x + i < p.out_x) OutputVector<P, vector>{0, line * p.out_x + x + i, channel}.finish(p, acc[i]);
  }
}
