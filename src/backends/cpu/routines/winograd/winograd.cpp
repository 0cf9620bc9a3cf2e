#include "backends/cpu/routines/winograd/winograd.h"

#include "backends/cpu/routines/staging.h"

namespace ingot::cpu {

bool may_use_winograd(const Step& step, size_t axes) {
  const auto* conv = std::get_if<op::Conv>(&step.work);
  if (conv == nullptr || conv->transposed || conv->groups != 1 || conv->strides != Shape(axes, 1)) return false;
  const View& weights = step.inputs[1];
  constexpr int64_t fewest_channels = 8;
  return is_fixed(weights) && *weights.shape.front().constant() >= fewest_channels &&
         *weights.shape.back().constant() >= fewest_channels;
}

std::unique_ptr<Routine> load_with_range_check(
    const LoadRequest& request, const std::function<std::unique_ptr<Routine>(WinogradRangeCheck)>& load) {
  auto check = WinogradRangeCheck::for_weights(static_cast<const float*>(request.constants[1]),
                                               *static_shape(request.step.inputs[1].shape));
  if (check) return load(*std::move(check));
  return load_staged(request, RequiredLayout::any,
                     [](const LoadRequest& staged) { return load_gemm(staged, gemm_k_block); });
}

}  // namespace ingot::cpu
