#pragma once

#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {

/// The layouts that a routine can work on, beyond what plan.h promises of a step.
enum class RequiredLayout {
  any,
  contiguous_rows,  ///< The first operand of a MatMul, and an Attention's bias, have stride 1 along their last axis.
  keeps_bfloat16,   ///< Any layout, and of a bf16 layer only the bias becomes float32.
  keeps_bfloat16_result,  ///< The same, but x and the weights become float32 too.
};

using Loader = std::function<std::unique_ptr<Routine>(const LoadRequest&)>;

/// Loads a MatMul, a Conv or an Attention. Operands that are not float32 or not in `layout` pass through dense copies,
/// which are made once for constants. The plain kernel takes over at sizes where a MatMul or a Conv has an empty
/// operand, or where the routine prepares no launch. A quantized layer's operands are never copied,
/// nor, where the processor multiplies bf16, an Attention's q, k, v and result of that type.
std::unique_ptr<Routine> load_staged(const LoadRequest& request, RequiredLayout layout, const Loader& load);

}  // namespace ingot::cpu
