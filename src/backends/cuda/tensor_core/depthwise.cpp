#include <algorithm>

#include "backends/cuda/tensor_core/product.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

// Groups of one channel lie side by side, so they can be the columns of a single product.
Product with_groups_as_columns(Product product) {
  const auto regroup = [&](View& view) {
    view.shape = {1, view.shape[1], product.batches};
    view.strides = {0, view.strides[1], 1};
  };
  regroup(product.a);
  regroup(product.out);
  if (product.bias) regroup(*product.bias);
  if (product.residual) regroup(*product.residual);
  product.columns = std::exchange(product.batches, 1);
  return product;
}

void add_depthwise(const Product& product, int vector, int run, const StepOptions& options, const Target& target,
                   Variants& variants) {
  const WindowAxis& x = product.axes[0];
  const int64_t taps = product.depth.offset();
  const int64_t vectors = product.columns.offset() / vector;
  if (!is_vectorizable(product.a, 2, vector) || vector * size_of(product.element()) > 16 || x.reach(run) > 32) return;
  const int64_t column_tiles = ceil_div(vectors, 16);
  const int64_t across = ceil_div(vectors, column_tiles);
  const int64_t shared_bytes = taps * across * vector * sizeof(float);
  if (shared_bytes > target.shared_bytes) return;

  const int64_t runs_a_block = 256 / across;
  const Expr blocks =
      column_tiles * ceil_div(product.images * product.axes[1].out * ceil_div(x.out, run), runs_a_block);
  const double rounds = ceil_div(typical(blocks, options), target.multiprocessors);
  const double instructions =
      taps * (run + 1) * vector + product.axes[1].window.offset() * x.reach(run) * (vector + 8) + 200;

  variants.push_back({fmt::format("ingot/depthwise_{}x{}", run, vector), (rounds + 1) * 2 * instructions, [=] {
                        TemplateCall call = describe(product, vector);
                        call.number("vector", vector).number("run", run).number("across", across);
                        const int threads = runs_a_block * across;
                        Recipe recipe;
                        call.finish("depthwise_conv.cuh", {"depthwise_conv", {blocks, 1, 1}, threads, shared_bytes},
                                    recipe, 2);
                        return recipe;
                      }});
}

}  // namespace

Variants depthwise_variants(const Product& product, const StepOptions& options, const Target& target) {
  if (!product.has_flat_window() || product.channels() != 1 || product.columns != 1) return {};
  const Product regrouped = with_groups_as_columns(product);
  Variants variants;
  for (const int vector : {8, 4, 2}) {
    for (const int run : {1, 2, 4, 7}) add_depthwise(regrouped, vector, run, options, target, variants);
  }
  return variants;
}

}  // namespace ingot::cuda
