#include "backends/cuda/tensor_core/product.h"

#include "backends/cuda/tensor_core/tensor_core.h"

namespace ingot::cuda {
namespace {

View viewed_as(View view, Dims shape, Dims strides) {
  view.shape = std::move(shape);
  view.strides = std::move(strides);
  return view;
}

// An image is dense, but may be some of the channels of a wider one.
View pixels_by_group(const View& image, int64_t groups) {
  const std::span<const Expr> pixels(image.shape.data(), image.shape.size() - 1);
  Expr pixel_stride = 0;
  for (size_t axis = 0; axis < pixels.size(); ++axis) {
    if (pixels[axis] != 1) pixel_stride = image.strides[axis];
  }
  const Expr channels = floor_div(image.shape.back(), groups);
  return viewed_as(image, {groups, product(pixels), channels}, {channels, pixel_stride, 1});
}

Product matmul_product(const Step& step, const op::MatMul& how) {
  const View& out = step.outputs[0];
  Product result = {out.shape[0],   out.shape[1],   out.shape[2], step.inputs[0].shape[2],
                    step.inputs[0], step.inputs[1], out};
  result.epilogue = how.epilogue;
  if (how.epilogue.has_bias) {
    result.bias = viewed_as(step.inputs[Epilogue::bias_input], {result.batches, 1, result.columns}, {0, 0, 1});
  }
  if (how.epilogue.has_residual()) result.residual = step.inputs[how.epilogue.residual_input()];
  return result;
}

Product conv_product(const Step& step, const op::Conv& how) {
  const View& x = step.inputs[0];
  const View& weights = step.inputs[1];
  const View out = pixels_by_group(step.outputs[0], how.groups);
  const Expr& columns = out.shape[2];
  const Expr depth = product(std::span(weights.shape).subspan(1));
  const View b = viewed_as(weights, {how.groups, depth, columns}, {columns * depth, 1, depth});
  Product result = {how.groups, out.shape[1], columns, depth, pixels_by_group(x, how.groups), b, out};
  result.epilogue = how.epilogue;
  if (how.epilogue.has_bias) {
    result.bias = viewed_as(step.inputs[Epilogue::bias_input], {how.groups, 1, columns}, {columns, 0, 1});
  }
  if (how.epilogue.has_residual()) {
    result.residual = pixels_by_group(step.inputs[how.epilogue.residual_input()], how.groups);
  }

  result.transposed = how.transposed;
  result.images = x.shape[0];
  for (size_t i = 0; i < how.strides.size(); ++i) {
    const WindowAxis axis = {x.shape[i + 1],       step.outputs[0].shape[i + 1],
                             weights.shape[i + 1], how.strides[i],
                             how.dilations[i],     how.pads_begin[i],
                             how.pads_end[i]};
    result.axes[how.strides.size() - 1 - i] = axis;
    result.is_convolution |= axis.window != 1 || axis.stride != 1 || axis.pad_begin != 0 || axis.pad_end != 0;
  }
  return result;
}

void describe_window(const Product& product, TemplateCall& call) {
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = product.axes[i];
    const std::string suffix = {'_', "xyz"[i]};
    call.size("in" + suffix, axis.in).size("out" + suffix, axis.out).size("window" + suffix, axis.window);
    call.number("stride" + suffix, axis.stride).number("dilation" + suffix, axis.dilation);
    call.size("pad" + suffix, axis.pad_begin);
  }
}

Expr partial_sum_bytes(const Product& product, int splits) {
  return splits * product.batches * product.rows * ceil_div(product.columns, 8) * 8 * sizeof(float);
}

}  // namespace

bool Product::suits_tensor_cores(const Target& target) const {
  return width() <= 2 && target.architecture >= (element() == DataType::float8e4m3fn ? 89 : 80);
}

bool Product::has_flat_window() const {
  const WindowAxis& z = axes[2];
  return is_convolution && !transposed && axes[0].window.is_constant() && axes[1].window.is_constant() && z.in == 1 &&
         z.out == 1 && z.window == 1 && z.pad_begin == 0;
}

bool Product::results_are_aligned(int64_t count) const {
  return is_vectorizable(out, 2, count) && (!bias || is_vectorizable(*bias, 2, count)) &&
         (!residual || is_vectorizable(*residual, 2, count));
}

std::optional<Product> as_product(const Step& step) {
  const auto* matmul = std::get_if<op::MatMul>(&step.work);
  const auto* conv = std::get_if<op::Conv>(&step.work);
  if (matmul == nullptr && (conv == nullptr || conv->strides.size() > 3)) return {};
  Product product = matmul != nullptr ? matmul_product(step, *matmul) : conv_product(step, *conv);
  product.epilogue.checks_overflow = checks_overflow(step);
  for (int input = Epilogue::bias_input; product.epilogue.is_vector_input(input); ++input) {
    product.terms_are_constant &= step.inputs[input].is_constant;
  }
  return product;
}

TemplateCall describe(const Product& product, int vector) {
  const DataType element = product.element();
  const Epilogue& epilogue = product.epilogue;
  TemplateCall call;
  call.type("Element", element).type("Result", product.out.element);
  call.type("Residual", product.residual.value_or(product.out).element);
  call.size("batches", product.batches).size("rows", product.rows);
  call.size("columns", product.columns).size("depth", product.depth).size("channels", product.channels());

  call.pointer("a", element, input_address(0)).stride("a_batch", stride_of(product.a, 0));
  call.stride("a_row", stride_of(product.a, 1)).stride("a_depth", stride_of(product.a, 2));
  call.pointer("b", product.b.element, input_address(1)).stride("b_batch", stride_of(product.b, 0));
  call.stride("b_depth", stride_of(product.b, 1)).stride("b_column", stride_of(product.b, 2));
  call.pointer("out", product.out.element, output_address()).stride("out_batch", stride_of(product.out, 0));
  call.stride("out_row", stride_of(product.out, 1)).flag("results_are_aligned", product.results_are_aligned(vector));
  call.flag("b_is_constant", product.b.is_constant);
  call.flag("is_convolution", product.is_convolution).flag("transposed", product.transposed);
  describe_window(product, call);

  call.flag("has_bias", epilogue.has_bias).flag("terms_are_constant", product.terms_are_constant);
  if (product.bias) {
    call.pointer("bias", product.bias->element, input_address(Epilogue::bias_input))
        .stride("bias_batch", stride_of(*product.bias, 0));
  }
  call.flag("quantized", epilogue.quantized);
  if (epilogue.quantized) {
    call.pointer("scales", DataType::float32, input_address(Epilogue::scales_input));
    call.pointer("quant_params", DataType::float32, input_address(Epilogue::quant_params_input));
  }
  call.flag("has_residual", epilogue.has_residual());
  call.flag("residual_is_first", epilogue.residual == Epilogue::Residual::before_activation);
  if (product.residual) {
    call.pointer("residual", product.residual->element, input_address(epilogue.residual_input()));
    call.stride("residual_batch", stride_of(*product.residual, 0));
    call.stride("residual_row", stride_of(*product.residual, 1));
  }
  call.constant("activation", fmt::format("Activation::{}", name_of(epilogue.activation.kind)));
  call.real("alpha", epilogue.activation.alpha).real("beta", epilogue.activation.beta);
  call.flag("checks_overflow", epilogue.checks_overflow);
  if (epilogue.checks_overflow) call.infinity_watch("watch");
  return call;
}

Recipe overflow_scan_recipe(const Step& step, const Epilogue& rest) {
  constexpr int vector = 8;
  constexpr int threads = 256;
  Product product = *as_product(step);
  // What the library did not add cannot explain an infinity.
  if (rest.has_bias) product.epilogue.has_bias = false;
  if (rest.has_residual()) product.epilogue.residual = Epilogue::Residual::none;
  const Expr pieces = product.batches * product.rows * ceil_div(product.columns, vector);
  Recipe recipe;
  describe(product, vector)
      .finish("product.cuh", {"scan_for_overflow", {ceil_div(pieces, threads), 1, 1}, threads}, recipe);
  return recipe;
}

Expr Tiling::tiles(const Product& product) const {
  return product.batches * ceil_div(product.rows, rows) * ceil_div(product.columns, columns);
}

std::string Tiling::name() const {
  return fmt::format("{}x{}{}", rows, columns, splits > 1 ? fmt::format("_split{}", splits) : "");
}

void Tiling::describe(TemplateCall& call) const {
  call.number("tile_rows", rows).number("tile_columns", columns).number("tile_depth", depth).number("splits", splits);
}

Recipe recipe_with_partial_sums(const Product& product, const Tiling& tiling, TemplateCall call, KernelCall launch,
                                int min_blocks) {
  Recipe recipe;
  tiling.describe(call);
  if (tiling.splits > 1) call.pointer("partials", DataType::float32, {Address::Of::workspace});
  launch.grid[0] = tiling.tiles(product) * tiling.splits;
  call.finish(launch.entry + ".cuh", launch, recipe, min_blocks);
  if (tiling.splits > 1) {
    const Expr pieces = product.batches * product.rows * ceil_div(product.columns, 4);
    call.finish("product.cuh", {"sum_splits", {ceil_div(pieces, 128), 1, 1}, 128}, recipe);
    recipe.workspace_bytes = partial_sum_bytes(product, tiling.splits);
  }
  return recipe;
}

bool may_split_in_workspace(const Product& product, const Tiling& tiling, const StepOptions& options,
                            const Target& target) {
  if (tiling.splits == 1) return true;
  // The workspace grows with the sizes, so their ranges must bound it.
  double most_bytes = tiling.splits * sizeof(float) * (product.columns.range().max + 7.0);
  most_bytes *= static_cast<double>(product.batches.range().max) * product.rows.range().max;
  return most_bytes <= options.workspace_limit && typical(product.depth, options) >= 2 * tiling.splits * tiling.depth &&
         typical(tiling.tiles(product), options) * tiling.splits <= 4 * target.multiprocessors;
}

}  // namespace ingot::cuda
