#include "backends/cuda/tensor_core/gemm_problem.h"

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

GemmProblem matmul_problem(const Step& step, const op::MatMul& how) {
  const View& out = step.outputs[0];
  GemmProblem result = {out.shape[0],   out.shape[1],   out.shape[2], step.inputs[0].shape[2],
                        step.inputs[0], step.inputs[1], out};
  result.epilogue = how.epilogue;
  if (how.epilogue.has_bias) {
    result.bias = viewed_as(step.inputs[Epilogue::bias_input], {result.batches, 1, result.n}, {0, 0, 1});
  }
  if (how.epilogue.has_residual()) result.residual = step.inputs[how.epilogue.residual_input()];
  return result;
}

GemmProblem conv_problem(const Step& step, const op::Conv& how) {
  const View& x = step.inputs[0];
  const View& weights = step.inputs[1];
  const View out = pixels_by_group(step.outputs[0], how.groups);
  const Expr& n = out.shape[2];
  const Expr k = product(std::span(weights.shape).subspan(1));
  const View b = viewed_as(weights, {how.groups, k, n}, {n * k, 1, k});
  GemmProblem result = {how.groups, out.shape[1], n, k, pixels_by_group(x, how.groups), b, out};
  result.epilogue = how.epilogue;
  if (how.epilogue.has_bias) {
    result.bias = viewed_as(step.inputs[Epilogue::bias_input], {how.groups, 1, n}, {n, 0, 1});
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

void describe_window(const GemmProblem& gemm, TemplateCall& call) {
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = gemm.axes[i];
    const std::string suffix = {'_', "xyz"[i]};
    call.size("in" + suffix, axis.in).size("out" + suffix, axis.out).size("window" + suffix, axis.window);
    call.number("stride" + suffix, axis.stride).number("dilation" + suffix, axis.dilation);
    call.size("pad" + suffix, axis.pad_begin);
  }
}

void add_sum_of_splits(const GemmProblem& gemm, int splits, const TemplateCall& call, Recipe& recipe) {
  const Expr vectors = gemm.batches * gemm.m * ceil_div(gemm.n, 4);
  call.finish("gemm.cuh", {"sum_splits", {ceil_div(vectors, 128), 1, 1}, 128}, recipe);
  recipe.workspace_bytes = splits * gemm.batches * gemm.m * ceil_div(gemm.n, 8) * 8 * sizeof(float);
}

}  // namespace

bool GemmProblem::suits_tensor_cores(const Target& target) const {
  switch (element()) {
    case DataType::float32: return may_round && target.architecture >= 80;
    case DataType::bfloat16: return target.architecture >= 80;
    case DataType::float8e4m3fn: return target.architecture >= 89;
    default: return target.architecture >= 75;
  }
}

bool GemmProblem::has_flat_window() const {
  const WindowAxis& z = axes[2];
  return is_convolution && !transposed && axes[0].window.is_constant() && axes[1].window.is_constant() && z.in == 1 &&
         z.out == 1 && z.window == 1 && z.pad_begin == 0;
}

bool GemmProblem::results_are_aligned(int64_t count) const {
  return is_vectorizable(out, 2, count) && (!bias || is_vectorizable(*bias, 2, count)) &&
         (!residual || is_vectorizable(*residual, 2, count));
}

std::optional<GemmProblem> as_gemm(const Step& step) {
  const auto* matmul = std::get_if<op::MatMul>(&step.work);
  const auto* conv = std::get_if<op::Conv>(&step.work);
  if (matmul == nullptr && (conv == nullptr || conv->strides.size() > 3)) return {};
  GemmProblem gemm = matmul != nullptr ? matmul_problem(step, *matmul) : conv_problem(step, *conv);
  gemm.epilogue.checks_overflow = checks_overflow(step);
  for (int input = Epilogue::bias_input; gemm.epilogue.is_vector_input(input); ++input) {
    gemm.column_params_are_constant &= step.inputs[input].is_constant;
  }
  return gemm;
}

TemplateCall describe(const GemmProblem& gemm, int vector, bool runs_tail) {
  const DataType element = gemm.element();
  const Epilogue& epilogue = gemm.epilogue;
  TemplateCall call;
  call.type("Element", element).type("Result", gemm.out.element);
  call.type("Residual", gemm.residual.value_or(gemm.out).element);
  call.size("batches", gemm.batches).size("m", gemm.m);
  gemm.may_go_backwards ? call.direction() : call.number("backwards", 0);
  call.size("n", gemm.n).size("k", gemm.k).size("channels", gemm.channels());

  call.pointer("a", element, input_address(0)).stride("a_batch", stride_of(gemm.a, 0));
  call.stride("a_row", stride_of(gemm.a, 1)).stride("a_column", stride_of(gemm.a, 2));
  call.pointer("b", gemm.b.element, input_address(1)).stride("b_batch", stride_of(gemm.b, 0));
  call.stride("b_row", stride_of(gemm.b, 1)).stride("b_column", stride_of(gemm.b, 2));
  call.pointer("out", gemm.out.element, output_address()).stride("out_batch", stride_of(gemm.out, 0));
  call.stride("out_row", stride_of(gemm.out, 1)).flag("results_are_aligned", gemm.results_are_aligned(vector));
  call.flag("b_is_constant", gemm.b.is_constant).flag("may_round", gemm.may_round);
  call.flag("is_convolution", gemm.is_convolution).flag("transposed", gemm.transposed);
  describe_window(gemm, call);

  call.flag("has_bias", epilogue.has_bias).flag("column_params_are_constant", gemm.column_params_are_constant);
  if (gemm.bias) {
    call.pointer("bias", gemm.bias->element, input_address(Epilogue::bias_input))
        .stride("bias_batch", stride_of(*gemm.bias, 0));
  }
  call.flag("quantized", epilogue.quantized);
  if (epilogue.quantized) {
    call.pointer("scales", DataType::float32, input_address(Epilogue::scales_input));
    call.pointer("quant_params", DataType::float32, input_address(Epilogue::quant_params_input));
  }
  call.flag("has_residual", epilogue.has_residual());
  call.flag("residual_is_first", epilogue.residual == Epilogue::Residual::before_activation);
  if (gemm.residual) {
    call.pointer("residual", gemm.residual->element, input_address(epilogue.residual_input()));
    call.stride("residual_batch", stride_of(*gemm.residual, 0));
    call.stride("residual_row", stride_of(*gemm.residual, 1));
  }
  call.constant("activation", fmt::format("Activation::{}", name_of(epilogue.activation.kind)));
  call.real("alpha", epilogue.activation.alpha).real("beta", epilogue.activation.beta);
  call.flag("checks_overflow", epilogue.checks_overflow);
  call.flag("runs_tail", runs_tail);
  if (runs_tail) call.function(*gemm.tail);
  if (epilogue.checks_overflow) call.infinity_watch("watch");
  return call;
}

Recipe overflow_scan_recipe(const Step& step, const Epilogue& rest) {
  constexpr int vector = 8;
  constexpr int threads = 256;
  GemmProblem gemm = *as_gemm(step);
  // What the library did not add cannot explain an infinity.
  if (rest.has_bias) gemm.epilogue.has_bias = false;
  if (rest.has_residual()) gemm.epilogue.residual = Epilogue::Residual::none;
  const Expr vectors = gemm.batches * gemm.m * ceil_div(gemm.n, vector);
  Recipe recipe;
  describe(gemm, vector).finish("gemm.cuh", {"scan_for_overflow", {ceil_div(vectors, threads), 1, 1}, threads}, recipe);
  return recipe;
}

Expr GemmTiling::tiles(const GemmProblem& gemm) const {
  return gemm.batches * ceil_div(gemm.m, m) * ceil_div(gemm.n, n);
}

std::string GemmTiling::name() const {
  return fmt::format("{}x{}{}", m, n, splits > 1 ? fmt::format("_split{}", splits) : "");
}

void GemmTiling::describe(TemplateCall& call) const {
  call.number("tile_m", m).number("tile_n", n).number("tile_k", k).number("splits", splits);
}

Recipe split_k_recipe(const GemmProblem& gemm, const GemmTiling& tiling, TemplateCall call, KernelCall launch,
                      int min_blocks) {
  Recipe recipe;
  tiling.describe(call);
  if (tiling.splits > 1) call.pointer("partials", DataType::float32, {Address::Of::workspace});
  launch.grid[0] = tiling.tiles(gemm) * tiling.splits;
  call.finish(launch.entry + ".cuh", launch, recipe, min_blocks);
  if (tiling.splits > 1) add_sum_of_splits(gemm, tiling.splits, call, recipe);
  return recipe;
}

Recipe quantized_sums_recipe(const Step& step) {
  const GemmProblem gemm = *as_gemm(step);
  TemplateCall call = describe(gemm, 4);
  call.number("splits", 1);
  call.pointer("partials", is_integer(gemm.element()) ? DataType::int32 : DataType::float32, {Address::Of::workspace});
  Recipe recipe;
  add_sum_of_splits(gemm, 1, call, recipe);
  return recipe;
}

bool may_split_in_workspace(const GemmProblem& gemm, const GemmTiling& tiling, const StepOptions& options,
                            const Target& target) {
  if (tiling.splits == 1) return true;
  // The workspace grows with the sizes, so their ranges must bound it.
  double max_bytes = tiling.splits * sizeof(float) * (gemm.n.range().max + 7.0);
  max_bytes *= static_cast<double>(gemm.batches.range().max) * gemm.m.range().max;
  return max_bytes <= options.workspace_limit && typical(gemm.k, options) >= 2 * tiling.splits * tiling.k &&
         typical(tiling.tiles(gemm), options) * tiling.splits <= 4 * target.multiprocessors;
}

}  // namespace ingot::cuda
