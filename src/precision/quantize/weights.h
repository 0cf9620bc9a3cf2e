#pragma once

#include "passes/edit.h"
#include "precision/quantize/equalize.h"

// Arithmetic on the stored weights of a Conv or a MatMul, for quantising it.

namespace ingot::passes {

/// Of a Constant, or a Reindex of one.
Tensor constant_tensor(Value value);

/// The float32 weights with the factors of equalisation folded in.
Tensor equalized_weights(const Contraction& contraction, const Equalization& factors);

struct QuantizedWeights {
  Tensor quantized;
  Tensor scales;  ///< One an output channel.
};

/// To int8 or float8e4m3fn. Gives nothing for weights that are not all finite.
std::optional<QuantizedWeights> quantize_weights(const Contraction& contraction, DataType type);

/// Bias correction: for each output channel, the exact weights times `exact_input`, less the int8 weights times
/// `rounded_input`. Each input has one value a channel.
Tensor lost_to_rounding(const Contraction& contraction, const QuantizedWeights& weights,
                        std::span<const float> exact_input, std::span<const float> rounded_input);

}  // namespace ingot::passes
