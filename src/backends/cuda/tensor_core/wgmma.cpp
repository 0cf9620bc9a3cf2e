#include "backends/cuda/tensor_core/wgmma.h"

#include <algorithm>

#include "graph/inspect.h"

namespace ingot::cuda {
namespace {

Expr upper_corner(const WindowAxis& axis) {
  return axis.pad_end - (axis.window - 1) * axis.dilation;
}

// The limits are those of an im2col map with two spatial axes.
bool copy_engine_can_gather(const Product& product) {
  const auto is_small = [](const Expr& e) { return e.is_constant() && std::abs(e.offset()) < 128; };
  const auto fits = [&](const WindowAxis& axis) {
    if (may_read_only_padding(axis.in, axis.out)) return false;  // An empty image has no map.
    return is_small(axis.pad_begin) && is_small(upper_corner(axis)) && is_small((axis.window - 1) * axis.dilation) &&
           axis.stride <= 8;
  };
  return product.has_flat_window() && product.batches == 1 && fits(product.axes[0]) && fits(product.axes[1]);
}

// A matrix whose rows all lie in one place has no map.
bool has_matrix_map(const View& view) {
  return is_vectorizable(view, 2, 16 / size_of(view.element)) && (view.shape[1] == 1 || view.strides[1] != 0);
}

View columns_as_rows(View view) {
  std::swap(view.shape[1], view.shape[2]);
  std::swap(view.strides[1], view.strides[2]);
  return view;
}

// Maps count in pairs of bytes, whatever the elements are.
Expr pairs_in(const Expr& elements, const View& view) {
  return floor_div(elements * size_of(view.element), 2);
}

TensorMap window_map(const Product& product, const Expr& pixels, int span) {
  const WindowAxis& x = product.axes[0];
  const WindowAxis& y = product.axes[1];
  const Expr pixel_bytes = product.width() * (product.a.shape[1] == 1 ? product.channels() : product.a.strides[1]);
  return {.address = input_address(0),
          .shape = {pairs_in(product.channels(), product.a), x.in, y.in, product.images},
          .byte_strides = {pixel_bytes, pixel_bytes * x.in, pixel_bytes * x.in * y.in},
          .box = {span / 2, pixels},
          .steps = {1, x.stride, y.stride, 1},
          .swizzle_bytes = span,
          .lower_corner = {-x.pad_begin.offset(), -y.pad_begin.offset()},
          .upper_corner = {upper_corner(x).offset(), upper_corner(y).offset()}};
}

// A step never crosses from one tap to the next, so a tap's last step may be part empty.
int step_span(const Product& product) {
  const int64_t bytes = product.channels().offset() * product.width();
  if (bytes <= 32) return 32;
  return bytes <= 320 && round_up(bytes, 64) < round_up(bytes, 128) ? 64 : 128;
}

}  // namespace

bool suits_wgmma(const Product& product, const Target& target) {
  return target.architecture == 90 && product.suits_tensor_cores(target) && product.depth.constant().value_or(0) > 0 &&
         product.channels().constant().value_or(0) >= 16 && has_matrix_map(product.a) &&
         has_matrix_map(columns_as_rows(product.b)) && (!product.is_convolution || copy_engine_can_gather(product));
}

TensorMap matrix_map(const View& view, const Address& address, const Expr& rows, int columns) {
  const Expr row_stride = view.shape[1] == 1 ? view.shape[2] : view.strides[1];
  const int width = static_cast<int>(size_of(view.element));
  const bool is_batched = stride_of(view, 0) != 0;
  return {.address = address,
          .shape = {pairs_in(view.shape[2], view), view.shape[1], is_batched ? view.shape[0] : 1},
          .byte_strides = {width * row_stride, width * (is_batched ? view.strides[0] : row_stride * view.shape[1])},
          .box = {columns * width / 2, rows, 1},
          .steps = {1, 1, 1},
          .swizzle_bytes = columns * width};
}

WgmmaPipeline::WgmmaPipeline(const Product& product, int rows, int columns, int groups)
    : tiling{rows, columns, step_span(product) / product.width()},
      team_groups(groups),
      span(step_span(product)),
      steps(product.depth.offset() / product.channels().offset() *
            ceil_div(product.channels().offset(), tiling.depth)) {}

double WgmmaPipeline::multiply_cycles() const {
  return tiling.rows * (span / 2.0) * std::max(tiling.columns / 2048.0, (64 + tiling.columns) / 3600.0);
}

TemplateCall WgmmaPipeline::describe(const Product& product) const {
  TemplateCall call = cuda::describe(product, 8);
  tiling.describe(call);
  call.number("team_groups", team_groups).number("sharers", sharers).number("stages", stages);
  call.number("barriers_at", barriers_at).flag("prefetches_weights", product.b.is_constant);
  call.flag("a_is_batched", stride_of(product.a, 0) != 0).flag("b_is_batched", stride_of(product.b, 0) != 0);
  const Expr box_rows = min(product.rows, tiling.rows);
  call.size("box_rows", box_rows);
  call.tensor_map("a_map", product.is_convolution ? window_map(product, box_rows, span)
                                                  : matrix_map(product.a, input_address(0), box_rows, tiling.depth));
  call.tensor_map("b_map",
                  matrix_map(columns_as_rows(product.b), input_address(1), tiling.columns / sharers, tiling.depth));
  return call;
}

}  // namespace ingot::cuda
