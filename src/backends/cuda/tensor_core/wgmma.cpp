#include "backends/cuda/tensor_core/wgmma.h"

#include <algorithm>

#include "graph/inspect.h"

namespace ingot::cuda {
namespace {

Expr upper_corner(const WindowAxis& axis) {
  return axis.pad_end - (axis.window - 1) * axis.dilation;
}

// A K tile never crosses from one tap to the next, so a tap's last K tile may be part empty.
int k_tile_bytes(const GemmProblem& gemm) {
  const int64_t bytes = gemm.channels().offset() * gemm.element_bytes();
  if (bytes <= 32) return 32;
  return bytes <= 320 && round_up(bytes, 64) < round_up(bytes, 128) ? 64 : 128;
}

std::span<const WindowAxis> im2col_axes(const GemmProblem& gemm) {
  return std::span(gemm.axes).first(gemm.has_flat_window() ? 2 : 3);
}

bool supports_tma_im2col(const GemmProblem& gemm) {
  // The corners of all axes share 16 bits.
  const int64_t limit = gemm.has_flat_window() ? 128 : 16;
  const auto is_small = [&](const Expr& e) { return e.is_constant() && std::abs(e.offset()) < limit; };
  const auto fits = [&](const WindowAxis& axis) {
    if (may_read_only_padding(axis.in, axis.out)) return false;  // An empty image has no map.
    return is_small(axis.pad_begin) && is_small(upper_corner(axis)) && is_small((axis.window - 1) * axis.dilation) &&
           axis.stride <= 8;
  };
  // A K tile that is part empty would take in the next group's channels.
  const bool fills_tiles = is_multiple(gemm.channels() * gemm.element_bytes(), k_tile_bytes(gemm));
  return !gemm.transposed && (gemm.batches == 1 || fills_tiles) && std::ranges::all_of(im2col_axes(gemm), fits);
}

// A tensor map cannot have a row stride of 0.
bool has_matrix_map(const View& view) {
  return is_vectorizable(view, 2, 16 / size_of(view.element)) && (view.shape[1] == 1 || view.strides[1] != 0);
}

View columns_as_rows(View view) {
  std::swap(view.shape[1], view.shape[2]);
  std::swap(view.strides[1], view.strides[2]);
  return view;
}

// Every tensor map is encoded as UINT16, so its innermost axis counts 2-byte units.
Expr u16_units(const Expr& elements, const View& view) {
  return floor_div(elements * size_of(view.element), 2);
}

TensorMap im2col_map(const GemmProblem& gemm, const Expr& pixels, int k_bytes) {
  TensorMap map = {.address = input_address(0),
                   .shape = {u16_units(gemm.batches * gemm.channels(), gemm.a)},
                   .byte_strides = {gemm.pixel_bytes()},
                   .box = {k_bytes / 2, pixels},
                   .steps = {1},
                   .swizzle_bytes = k_bytes};
  for (const WindowAxis& axis : im2col_axes(gemm)) {
    map.shape.push_back(axis.in);
    map.byte_strides.push_back(map.byte_strides.back() * axis.in);
    map.steps.push_back(axis.stride);
    map.lower_corner.push_back(-axis.pad_begin.offset());
    map.upper_corner.push_back(upper_corner(axis).offset());
  }
  map.shape.push_back(gemm.images);
  map.steps.push_back(1);
  return map;
}

}  // namespace

bool has_wgmma_for(const GemmProblem& gemm, const Target& target) {
  const bool rounds_sums = gemm.element() == DataType::float8e4m3fn;
  return target.architecture == 90 && gemm.suits_tensor_cores(target) && (gemm.may_round || !rounds_sums) &&
         gemm.k.constant().value_or(0) > 0 && gemm.channels().is_constant() && has_matrix_map(gemm.a) &&
         has_matrix_map(columns_as_rows(gemm.b));
}

bool suits_wgmma(const GemmProblem& gemm, const Target& target) {
  return has_wgmma_for(gemm, target) && gemm.channels().offset() >= 16 &&
         (!gemm.is_convolution || supports_tma_im2col(gemm));
}

// An SM has 512 registers for each thread of a warpgroup. Where an even share is too small for the consumers, the
// producer gets a whole warpgroup, and gives most of its registers to them with `setmaxnreg`.
int share_registers(TemplateCall& call, int warpgroups, int accumulators) {
  const bool reallocates = accumulators + 48 > 512 / (warpgroups + 1);
  call.number("producer_registers", warpgroups == 2 ? 40 : 32);
  call.number("consumer_registers", !reallocates ? 0 : warpgroups == 2 ? 232 : 160);
  return warpgroups * 128 + (reallocates ? 128 : 32);
}

TensorMap permuted_filter_map(const GemmProblem& gemm, const WgmmaPipeline& pipeline, int vector) {
  const Expr row_bytes = gemm.b.strides[2] * gemm.element_bytes();
  // The accumulators of a block of eight columns are a pair for each of four lanes.
  return {.address = input_address(1),
          .shape = {u16_units(gemm.k, gemm.b), 2, 4, vector / 2, floor_div(gemm.batches * gemm.n, 4 * vector)},
          .byte_strides = {row_bytes, vector * row_bytes, 2 * row_bytes, 4 * vector * row_bytes},
          .box = {pipeline.k_bytes / 2, 2, 4, vector / 2, pipeline.tiling.n / pipeline.multicast_blocks / (4 * vector)},
          .swizzle_bytes = pipeline.k_bytes};
}

TensorMap matrix_map(const View& view, const Address& address, const Expr& rows, int columns) {
  const Expr row_stride = view.shape[1] == 1 ? view.shape[2] : view.strides[1];
  const int element_bytes = static_cast<int>(size_of(view.element));
  const bool is_batched = stride_of(view, 0) != 0;
  return {.address = address,
          .shape = {u16_units(view.shape[2], view), view.shape[1], is_batched ? view.shape[0] : 1},
          .byte_strides = {element_bytes * row_stride,
                           element_bytes * (is_batched ? view.strides[0] : row_stride * view.shape[1])},
          .box = {columns * element_bytes / 2, rows, 1},
          .steps = {1, 1, 1},
          .swizzle_bytes = columns * element_bytes};
}

WgmmaPipeline::WgmmaPipeline(const GemmProblem& gemm, int tile_m, int tile_n, int warpgroups)
    : tiling{tile_m, tile_n, k_tile_bytes(gemm) / gemm.element_bytes()},
      team_warpgroups(warpgroups),
      k_bytes(k_tile_bytes(gemm)),
      k_tiles(gemm.k.offset() / gemm.channels().offset() * ceil_div(gemm.channels().offset(), tiling.k)) {}

double WgmmaPipeline::multiply_cycles() const {
  return tiling.m * (k_bytes / 2.0) * std::max(tiling.n / 2048.0, (64 + tiling.n) / 3600.0);
}

TemplateCall WgmmaPipeline::describe(const GemmProblem& gemm) const {
  TemplateCall call = cuda::describe(gemm, 8, runs_tail);
  call.flag("stores_directly", stores_directly).number("vector", 8);
  tiling.describe(call);
  call.number("team_warpgroups", team_warpgroups).number("multicast_blocks", multicast_blocks).number("stages", stages);
  call.number("barriers_at", barriers_at)
      .flag("prefetches_weights", gemm.b.is_constant)
      .flag("is_flat", gemm.has_flat_window());
  call.flag("a_is_batched", stride_of(gemm.a, 0) != 0).flag("b_is_batched", stride_of(gemm.b, 0) != 0);
  const Expr box_rows = min(gemm.m, tiling.m);
  call.size("box_rows", box_rows);
  TensorMap a_map = gemm.is_convolution ? im2col_map(gemm, box_rows, k_bytes)
                                        : matrix_map(gemm.a, input_address(0), box_rows, tiling.k);
  TensorMap b_map = stores_directly
                        ? permuted_filter_map(gemm, *this, 8)
                        : matrix_map(columns_as_rows(gemm.b), input_address(1), tiling.n / multicast_blocks, tiling.k);
  a_map.rounds_to_tf32 = b_map.rounds_to_tf32 = gemm.element() == DataType::float32;
  call.tensor_map("a_map", a_map).tensor_map("b_map", b_map);
  return call;
}

}  // namespace ingot::cuda
