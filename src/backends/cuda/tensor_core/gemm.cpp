#include "backends/cuda/tensor_core/product.h"
#include "backends/cuda/tensor_core/tensor_core.h"

namespace ingot::cuda {
namespace {

std::vector<std::string> gemm_tactics(const Step& step, const StepOptions& options, const Target& target) {
  const std::optional<Product> product = as_product(step);
  if (!product) return {};

  // Estimates compare best within one kernel, so each keeps a few places.
  Variants fastest;
  choose_fastest(wgmma_persistent_variants(*product, options, target), 7, fastest);
  choose_fastest(wgmma_split_variants(*product, options, target), 7, fastest);
  Variants chosen;
  // The copy engine is slow on short rows, so patches lead where there are very few channels.
  const Variants patches = patch_variants(*product, options, target);
  const bool patches_lead = product->channels().range().max <= 32 / std::min(product->width(), 2);
  if (patches_lead) choose_fastest(patches, 4, chosen);
  choose_fastest(fastest, chosen.empty() ? 8 : 4, chosen);
  if (!patches_lead) choose_fastest(patches, 2, chosen);
  choose_fastest(depthwise_variants(*product, options, target), 6, chosen);
  choose_fastest(mma_variants(*product, options, target), chosen.empty() ? 6 : 2, chosen);
  // Tiles would be nearly empty on a convolution's thinnest groups.
  const bool is_thin = product->is_convolution && product->batches != 1 && product->columns.range().max < 4;
  if (chosen.empty() && !is_thin) choose_fastest(simt_variants(*product, options, target), 4, chosen);
  return names_of(chosen);
}

Recipe gemm_recipe(const Step& step, const StepOptions& options, const Target& target) {
  return recipe_named(gemm_variants(step, options, target), step.tactic.name);
}

}  // namespace

Variants gemm_variants(const Step& step, const StepOptions& options, const Target& target) {
  const std::optional<Product> product = as_product(step);
  if (!product) return {};
  Variants all;
  for (const auto variants_of : {wgmma_persistent_variants, wgmma_split_variants, patch_variants, depthwise_variants,
                                 mma_variants, simt_variants}) {
    for (Variant& variant : variants_of(*product, options, target)) all.push_back(std::move(variant));
  }
  return all;
}

const KernelFamily gemm_kernels = {gemm_tactics, gemm_recipe};

}  // namespace ingot::cuda
