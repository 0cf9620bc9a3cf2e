#include <algorithm>

#include "backends/cuda/tensor_core/gemm_problem.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

// Groups of one channel are adjacent in memory, so they can be the N of a single GEMM.
GemmProblem with_groups_as_columns(GemmProblem gemm) {
  const auto regroup = [&](View& view) {
    view.shape = {1, view.shape[1], gemm.batches};
    view.strides = {0, view.strides[1], 1};
  };
  regroup(gemm.a);
  regroup(gemm.out);
  if (gemm.bias) regroup(*gemm.bias);
  if (gemm.residual) regroup(*gemm.residual);
  gemm.n = std::exchange(gemm.batches, 1);
  return gemm;
}

void add_depthwise(const GemmProblem& gemm, int vector, int run, const StepOptions& options, const Target& target,
                   KernelConfigs& configs) {
  const WindowAxis& x = gemm.axes[0];
  const int64_t taps = gemm.k.offset();
  const int64_t vectors = gemm.n.offset() / vector;
  if (!is_vectorizable(gemm.a, 2, vector) || vector * size_of(gemm.element()) > 16 || x.input_span(run) > 32) return;
  const int64_t column_tiles = ceil_div(vectors, 16);
  const int64_t across = ceil_div(vectors, column_tiles);
  const int64_t shared_bytes = taps * across * vector * sizeof(float);
  if (shared_bytes > target.shared_bytes) return;

  const int64_t runs_per_block = 256 / across;
  const Expr blocks = column_tiles * ceil_div(gemm.images * gemm.axes[1].out * ceil_div(x.out, run), runs_per_block);
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double instructions =
      taps * (run + 1) * vector + gemm.axes[1].window.offset() * x.input_span(run) * (vector + 8) + 200;

  configs.push_back({fmt::format("ingot/depthwise_{}x{}", run, vector), (waves + 1) * 2 * instructions, [=] {
                       TemplateCall call = describe(gemm, vector);
                       call.number("vector", vector).number("run", run).number("across", across);
                       const int threads = runs_per_block * across;
                       Recipe recipe;
                       call.finish("depthwise_conv.cuh", {"depthwise_conv", {blocks, 1, 1}, threads, shared_bytes},
                                   recipe, 2);
                       return recipe;
                     }});
}

}  // namespace

KernelConfigs depthwise_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  if (!gemm.has_flat_window() || gemm.channels() != 1 || gemm.n != 1) return {};
  const GemmProblem regrouped = with_groups_as_columns(gemm);
  KernelConfigs configs;
  for (const int vector : {8, 4, 2}) {
    for (const int run : {1, 2, 4, 7}) add_depthwise(regrouped, vector, run, options, target, configs);
  }
  return configs;
}

}  // namespace ingot::cuda
